"""A step whose truth is a function, in the pool's place, so that a search can make thousands of runs."""

from oddclip.runner.result import Result


class PlantedPool:
    """`truth` gives a job's behaviour. Jobs end in reverse order, which no search may depend on."""

    def __init__(self, truth, size=2):
        self.size = size
        self.asked = []
        self._truth = truth

    def run(self, job):
        self.asked.append(job)
        behaviour = self._truth(job)
        return Result(behaviour.verdict, "", signature=behaviour.signature, objection=behaviour.objection)

    def run_each(self, jobs, deadline=None):
        for index in reversed(range(len(jobs))):
            yield index, self.run(jobs[index])
