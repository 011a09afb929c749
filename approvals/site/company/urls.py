from django.urls import path

from approvals.site.company import views

urlpatterns = [
    path("accounts/company/", views.depart, name="company_sign_in"),
    path("accounts/company/callback/", views.come_back, name="company_callback"),
]
