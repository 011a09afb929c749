"""The site's routes, and the playground."""

from django.urls import include, path

from approvals.site import urls as site
from effects.web import navigation
from erp_mock.demo.playground import views

playground = [
    path("", views.playground, name="playground"),
    path("board/", views.live_board, name="board"),
]

urlpatterns = [path("playground/", include((playground, "demo"))), *site.urlpatterns]

handler400 = site.handler400
handler403 = site.handler403
handler404 = site.handler404
handler500 = site.handler500

navigation.register("Playground", "demo:playground", order=80)
