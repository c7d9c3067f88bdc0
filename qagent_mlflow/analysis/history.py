"""A registered model's versions side by side, as `qagent history` shows them."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class SuiteResult:
    # The main measures, by their names in docs/metrics.md. One that the run did not record is left out.
    measures: dict[str, float]
    episodes: int
    # Versions with the same value played the same test: all that the gate holds equal, apart from the stack.
    test: str


@dataclass(frozen=True)
class VersionSummary:
    """A field is None or empty where it is not known, as for a version that qagent did not register."""

    version: int
    created_at: str
    aliases: list[str]
    run_id: str | None
    model: str | None = None
    precision: str | None = None
    engine: str | None = None
    kv_cache: str | None = None
    tool_parser: str | None = None
    chat_template_hash: str | None = None
    repair: list[str] = field(default_factory=list)
    checkpoint_hash: str | None = None
    bytes: int | None = None
    suites: dict[str, SuiteResult] = field(default_factory=dict)
    verdict: str | None = None
    # `gate` for the latest gate on this version, or else `sweep`.
    verdict_by: str | None = None
    baseline: str | None = None
    # By alias: the version that held it before this one, and what was unsafe about the move.
    replaced: dict[str, int] = field(default_factory=dict)
    promotion_warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ModelHistory:
    name: str
    # The oldest first.
    versions: list[VersionSummary]

    @property
    def suites(self) -> list[str]:
        return list(dict.fromkeys(suite for version in self.versions for suite in version.suites))

    def tests(self, suite: str) -> list[str]:
        """Return the different tests that were played as this suite. Only figures of one test compare."""
        return list(
            dict.fromkeys(version.suites[suite].test for version in self.versions if suite in version.suites)
        )
