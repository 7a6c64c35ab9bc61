"""The failure that a folder is to show, and what its script needs in order to show it."""

from dataclasses import dataclass, replace
from functools import cached_property

from oddclip.cases.case import Case
from oddclip.clips.alteration import Part
from oddclip.runner.job import Job
from oddclip.runner.launching import plan_for
from oddclip.runner.orders import Order
from oddclip.runner.placement import place
from oddclip.runner.result import Result
from oddclip.runner.running import Runner
from oddclip.runner.settings import Settings
from oddclip.toolkits.toolkit import Release, Step


@dataclass(frozen=True)
class Exhibit:
    """A failure, with all that it ran under."""

    step: Step
    case: Case
    release: Release | None
    settings: Settings
    result: Result

    @cached_property
    def order(self) -> Order:
        result, ranks = self.result, self.case.ranks or self.settings.ranks
        job = Job(self.step, self.case.clips, seed=result.seed, phase=result.phase, ranks=ranks)
        with Runner(self.settings) as runner:
            order = runner.order_for(job, result.options)
        return replace(order, alphabet=result.alphabet or order.alphabet)  # which may have been learnt

    @property
    def unreached(self) -> tuple[Part, str] | None:
        """The part and the clip that a probe found to have no effect."""
        lost = (each for each in self.result.probes if each["reached"] is False)
        return next(((Part(each["part"]), each["clip"]) for each in lost), None)

    @property
    def launches(self) -> bool:
        """Whether the script trains in other processes than its own."""
        return bool(self.step.command or self.order.ranks or self.unreached)

    @property
    def needs_watch(self) -> bool:
        """To see what fails in silence, or to seed and end a command that uses torch."""
        is_silent, has_torch = self.result.error_type is None, "torch" in self.result.versions
        return (is_silent or has_torch) if self.launches else (is_silent and has_torch)

    @cached_property
    def locked(self) -> Release | None:
        """The release, or the variant of it that this machine got."""
        return place(self.step.toolkit, self.release, self.settings).release

    @cached_property
    def variables(self) -> dict[str, str]:
        """The environment variables that oddclip set for the step."""
        return dict(plan_for(self.step, self.release, self.result.options, self.settings).variables)
