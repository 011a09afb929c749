from django.contrib.auth.models import Group, User

PASSWORD = "a password for tests"


def person(*roles, **fields):
    user = User.objects.create_user("-".join(roles) or "buyer", password=PASSWORD, **fields)
    user.groups.set(Group.objects.get_or_create(name=f"counterfoil:{role}")[0] for role in roles)
    return user
