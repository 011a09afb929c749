"""The steps by which an admin builds an approval matrix in the policy's forms."""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("main").get_by_role("link", name=name, exact=True).click()


def fill(page, label, text):
    page.get_by_label(label, exact=True).fill(text)


def build_matrix(page, action, *, admins=1, look=lambda page: None):
    """Start on the Policy page, and end on the review of the draft, before "Activate".

    Up to EUR 5,000 passes; above it each line's cost centre owner (the group `owner-VALUE`);
    above EUR 20,000 then `cfo`, falling back to `board` after 12 hours. Those two groups must have
    members. `action` is the action's label, and no earlier rule may take its plans. `look` is
    called with each page once it is filled in.
    """
    page.get_by_role("link", name="the policy").click()

    def save():
        look(page)
        press(page, "Save to the draft")

    follow(page, "Add a rule")
    fill(page, "Name", "Up to EUR 5,000")
    page.get_by_label(action, exact=True).check()
    fill(page, "Up to this amount", "EUR 5,000.00")
    page.get_by_label("Allow:").check()
    save()

    follow(page, "Add a rule")
    fill(page, "Name", "Above EUR 5,000")
    page.get_by_label(action, exact=True).check()
    page.get_by_label("Ask:").check()
    save()

    follow(page, "Add a stage to Above EUR 5,000")
    fill(page, "Name", "Cost centres")
    page.get_by_label("One group for each value of a field").check()
    page.get_by_label("Field", exact=True).select_option(label="cost centre in lines")
    fill(page, "Prefix", "owner-")
    save()

    follow(page, "Add a stage to Above EUR 5,000")
    fill(page, "Name", "Finance")
    page.get_by_label("Group", exact=True).select_option("cfo")
    fill(page, "Only above this amount", "EUR 20,000.00")
    page.get_by_label("Fallback group", exact=True).select_option("board")
    fill(page, "Fall back after, in hours", "12")
    save()

    if admins > 1:
        follow(page, "Change how many must agree")
        fill(page, "Admins who must agree", str(admins))
        save()
    look(page)
    follow(page, "Review the changes")
