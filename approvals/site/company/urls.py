from django.urls import path

from approvals.site.company import views

urlpatterns = [
    path("accounts/company/", views.sign_in, name="company_sign_in"),
    path("accounts/company/callback/", views.callback, name="company_callback"),
]
