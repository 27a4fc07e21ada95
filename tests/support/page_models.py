"""Scripted models for goals that the page submits, which always go through the planner."""

HOSTILE = (
    '<img src="/planted" onerror="document.title=1"><script>document.title=1</script> '
    "![a](/planted) [b](javascript:document.title=1)"
)


def is_planning(request):
    """Not by its schema, which a planner that may ask has none of."""
    return request.text.startswith("You plan how specialists")


def planned(work, skill="write"):
    """Plans one task, leaves it to `work`, and approves of whatever comes of it."""

    def model(request):
        if is_planning(request):
            return {"tasks": [{"id": "letter", "skill": skill, "do": "Write what was asked for."}]}
        return {"approved": True, "reasons": [], "score": 1} if request.schema else work(request)

    return model
