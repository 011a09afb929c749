"""A Django project of your own with Counterfoil in it. The marked lines are Counterfoil's."""

import os
from pathlib import Path

from effects import databases

BASE_DIR = Path(__file__).resolve().parent
SECRET_KEY = os.environ["SHOP_SECRET_KEY"]
ALLOWED_HOSTS = ["localhost"]
ROOT_URLCONF = "shop_urls"
STATIC_URL = "static/"

# Counterfoil
COUNTERFOIL_URL = os.environ.get("SHOP_URL", "http://localhost:8000")
COUNTERFOIL_INSTALLATION_ID = "shop-production"  # Unique to this installation. Never change it.
COUNTERFOIL_HOME = BASE_DIR / "counterfoil"  # Holds actions.toml, if you have one.
DATABASES = {"default": databases.configuration(str(BASE_DIR / "shop.sqlite3"))}
LOGIN_URL = "approvals:login"  # Or your own sign-in page.

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "helpdesk",
    # Counterfoil
    "approvals",
    "effects",
    "django_htmx",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    # Counterfoil
    "django_htmx.middleware.HtmxMiddleware",
    "effects.web.middleware.SignInRedirectMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]
