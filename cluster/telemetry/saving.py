"""What the work would have cost on each model alone. docs/metrics.md gives the method."""

from gavel.cluster.telemetry import metrics
from gavel.cluster.telemetry.metrics import Sheet
from gavel.coordinator.market.roster import Roster
from gavel.coordinator.tasks import Task
from gavel.protocols.cost import Cost, Price, cost_of

# What the large providers charge at best. A higher guess would flatter the saving.
_CACHED_SHARE_OF_PRICE = 0.1


class Alone:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._prices: dict[str, Price] = {}
        self._known_seats: object = None

    def note_prices(self, roster: Roster) -> None:
        """A price is kept while its model's agents restart."""
        # The roster makes a new index whenever an agent comes or goes.
        if roster.by_skill is not self._known_seats:
            self._known_seats = roster.by_skill
            offers = (offer for seat in roster.seats.values() for offer in seat.profile.offers)
            self._prices |= {offer.model: offer.price for offer in offers if offer.price}
            for model in self._prices:
                self._sheet.declare(metrics.ALONE, model)

    def spent(self, model: str, cost: Cost) -> None:
        """A model would have made its own attempts anyway, the failed ones too."""
        if model in self._prices:
            self._sheet.add(metrics.ALONE, model, amount=cost.usd)

    def finished(self, task: Task) -> None:
        """Each model that made no attempt at the task is taken to need just one."""
        is_wasted_review = task.subject and task.subject is not task.subject.task.kept
        if not task.attempts or is_wasted_review:
            return
        attempt = task.kept if task.kept and task.status == "done" else task.attempts[-1]
        if attempt.model not in self._prices:
            return
        prompt = attempt.fresh_tokens + round(attempt.cached_tokens * _CACHED_SHARE_OF_PRICE)
        for model in self._prices.keys() - {each.model for each in task.attempts}:
            cost = cost_of(self._prices[model], prompt, attempt.output_tokens)
            self._sheet.add(metrics.ALONE, model, amount=cost.usd)
