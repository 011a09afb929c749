"""Settings of the stand-alone server. docs/settings.md lists the variables that they read.

Importing this module creates nothing: `preparation` makes the home folder when a command needs it.
"""

import re
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import django
from django.core.exceptions import ImproperlyConfigured

from approvals.conf import Settings as Defaults
from approvals.conf import environment, home
from approvals.site import logs
from approvals.site.company import configuration as company

# Counterfoil

COUNTERFOIL_HOME = environment.folder("COUNTERFOIL_HOME", ".counterfoil")
COUNTERFOIL_URL = environment.origin(
    "COUNTERFOIL_URL", home.read(COUNTERFOIL_HOME / home.URL_FILE) or "http://localhost:8000"
)
COUNTERFOIL_RATE_PER_MINUTE = environment.number(
    "COUNTERFOIL_RATE_PER_MINUTE", Defaults.RATE_PER_MINUTE
)
COUNTERFOIL_MAX_WAITING = environment.number("COUNTERFOIL_MAX_WAITING", Defaults.MAX_WAITING)
COUNTERFOIL_FILE_QUOTA_MB = environment.number("COUNTERFOIL_FILE_QUOTA_MB", Defaults.FILE_QUOTA_MB)
COUNTERFOIL_WORKER_CONCURRENCY = environment.number(
    "COUNTERFOIL_WORKER_CONCURRENCY", Defaults.WORKER_CONCURRENCY
)
COUNTERFOIL_LEASE_SECONDS = environment.number("COUNTERFOIL_LEASE_SECONDS", Defaults.LEASE_SECONDS)
COUNTERFOIL_CHECKPOINT_SECONDS = environment.number(
    "COUNTERFOIL_CHECKPOINT_SECONDS", Defaults.CHECKPOINT_SECONDS, minimum=0
)
COUNTERFOIL_RECONCILE_SECONDS = environment.number(
    "COUNTERFOIL_RECONCILE_SECONDS", Defaults.RECONCILE_SECONDS, minimum=0
)
COUNTERFOIL_RECONCILE_MARGIN_DAYS = environment.number(
    "COUNTERFOIL_RECONCILE_MARGIN_DAYS", Defaults.RECONCILE_MARGIN_DAYS, minimum=0
)
COUNTERFOIL_WEB_WORKERS = environment.number("COUNTERFOIL_WEB_WORKERS", 1)
COUNTERFOIL_WEB_CONNECTIONS = environment.number("COUNTERFOIL_WEB_CONNECTIONS", 16, minimum=2)
COUNTERFOIL_MAX_WAITERS = environment.number(
    "COUNTERFOIL_MAX_WAITERS", Defaults.MAX_WAITERS, minimum=0
)
# Each agent that waits for an outcome or a read holds a thread. These serve everybody else.
_other_threads = 16
COUNTERFOIL_WEB_THREADS = environment.number(
    "COUNTERFOIL_WEB_THREADS",
    COUNTERFOIL_MAX_WAITERS + Defaults.MAX_READS + _other_threads,
    minimum=COUNTERFOIL_MAX_WAITERS + 1,
)
_not_waiting = COUNTERFOIL_WEB_THREADS - COUNTERFOIL_MAX_WAITERS
COUNTERFOIL_MAX_READS = max(_not_waiting - _other_threads, _not_waiting * 3 // 4, 1)

# Generated once, then kept in the home folder. Commands know the stand-alone site by this list.
COUNTERFOIL_GENERATED = ["SECRET_KEY", "COUNTERFOIL_INSTALLATION_ID"]
SECRET_KEY = home.secret(COUNTERFOIL_HOME, "SECRET_KEY")
COUNTERFOIL_INSTALLATION_ID = home.secret(COUNTERFOIL_HOME, "COUNTERFOIL_INSTALLATION_ID")

# Django

DEBUG = False
ROOT_URLCONF = "approvals.site.urls"
WSGI_APPLICATION = "approvals.site.wsgi.application"
DATABASES = {"default": environment.database("DATABASE_URL", COUNTERFOIL_HOME / "ledger.sqlite3")}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_TZ = True

_apps = [*environment.apps("COUNTERFOIL_APPS"), "approvals", "effects"]
INSTALLED_APPS = [
    *_apps,
    "approvals.site.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
]

MIDDLEWARE = [
    "approvals.site.logs.requests",
    "django.middleware.security.SecurityMiddleware",
    "approvals.site.security.content_security_policy",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "effects.web.middleware.SignInRedirectMiddleware",
    "axes.middleware.AxesMiddleware",
]

# A wheel holds templates and static files inside each app; a checkout holds them at the top.
_root = Path(__file__).resolve().parents[2]
_in_checkout = not (_root / "approvals" / "templates").is_dir()

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_root / "templates"] if _in_checkout else [],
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

STATIC_URL = "/static/"
STATICFILES_DIRS = [_root / "static"] if _in_checkout else []
WHITENOISE_USE_FINDERS = True  # Serves the files where they lie, with no collectstatic step.

# Logs and metrics

COUNTERFOIL_LOG_LEVEL = environment.choice("COUNTERFOIL_LOG_LEVEL", logs.LEVELS, "warning")
COUNTERFOIL_LOG_FORMAT = environment.choice("COUNTERFOIL_LOG_FORMAT", logs.FORMATTERS, "text")
LOGGING = logs.configuration(COUNTERFOIL_LOG_LEVEL, COUNTERFOIL_LOG_FORMAT, _apps)

COUNTERFOIL_METRICS_TOKEN = environment.text("COUNTERFOIL_METRICS_TOKEN")
if not re.fullmatch(r"([!-~]{16,})?", COUNTERFOIL_METRICS_TOKEN):
    raise ImproperlyConfigured(
        "COUNTERFOIL_METRICS_TOKEN must be 16 or more ASCII characters with no space, "
        "such as `openssl rand -hex 32` prints."
    )

# The public address

_https = COUNTERFOIL_URL.startswith("https://")
_host = urlsplit(COUNTERFOIL_URL).hostname or ""
_loopback = ["localhost", "127.0.0.1", "[::1]"]

ALLOWED_HOSTS = [f"[{_host}]" if ":" in _host else _host, *_loopback]
CSRF_TRUSTED_ORIGINS = [COUNTERFOIL_URL]
CSRF_FAILURE_VIEW = "effects.web.errors.csrf_failure"
CSRF_COOKIE_SECURE = SESSION_COOKIE_SECURE = SECURE_SSL_REDIRECT = _https
SECURE_REDIRECT_EXEMPT = [r"^healthz(/worker)?$"]
# `serve` listens on loopback only, so any other address means that a proxy stands in front.
COUNTERFOIL_BEHIND_PROXY = _https or ALLOWED_HOSTS[0] not in _loopback
if _https:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 24 * 60 * 60
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

# Signing in

LOGIN_URL = LOGOUT_REDIRECT_URL = "approvals:login"
LOGIN_REDIRECT_URL = "approvals:inbox"
SESSION_COOKIE_AGE = 12 * 60 * 60  # A working day: a session here can approve payments.
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
if COUNTERFOIL_OIDC := company.read():
    AUTHENTICATION_BACKENDS.append("approvals.site.company.backend.Backend")
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]

# By name and address together, so that nobody can lock out a colleague or a whole office.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "approvals.site.security.client_address"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_TEMPLATE = "approvals/locked_out.html"
AXES_ENABLE_ADMIN = False
AXES_VERBOSE = False

# Notifications

COUNTERFOIL_SLACK_URL = environment.text("COUNTERFOIL_SLACK_URL")
COUNTERFOIL_WEBHOOK_URL = environment.text("COUNTERFOIL_WEBHOOK_URL")
COUNTERFOIL_WEBHOOK_SECRET = environment.text("COUNTERFOIL_WEBHOOK_SECRET")

# Mail

_smtp = environment.smtp("COUNTERFOIL_SMTP_URL")
_backend = (
    "django.core.mail.backends.smtp.EmailBackend" if _smtp else "approvals.site.mail.NoMailServer"
)

COUNTERFOIL_SENDS_MAIL = _smtp is not None
DEFAULT_FROM_EMAIL = environment.text("COUNTERFOIL_MAIL_FROM", f"counterfoil@{_host}")
if django.VERSION >= (6, 1):
    MAILERS = {"default": {"BACKEND": _backend, "OPTIONS": _smtp or {}}}
else:
    EMAIL_BACKEND = _backend
    if _smtp:
        EMAIL_HOST, EMAIL_PORT = _smtp["host"], _smtp["port"]
        EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = _smtp["username"], _smtp["password"]
        EMAIL_USE_TLS, EMAIL_USE_SSL = _smtp["use_tls"], _smtp["use_ssl"]
        EMAIL_TIMEOUT = _smtp["timeout"]
