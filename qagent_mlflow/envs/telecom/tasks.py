"""Generates telecom tasks without end."""

from collections.abc import Iterator
from itertools import cycle
from random import Random

from qagent_mlflow.envs.domain.task import DomainTask
from qagent_mlflow.envs.telecom import account, trouble
from qagent_mlflow.envs.telecom.case import Case

# Mixed, so that a short run meets repairs, account work and refusals.
KINDS = (
    trouble.data_settings,
    trouble.unpaid_bill,
    account.plan_change,
    trouble.contract_ended,
    trouble.picture_settings,
    trouble.data_abroad,
    account.duplicate_charge,
    trouble.locked_sim,
    trouble.extra_data_limit,
    trouble.many_faults,
    account.lost_phone,
    trouble.data_used_up,
    trouble.outage,
    trouble.unprovisioned_line,
    account.late_fee,
    trouble.pictures_disabled,
    account.not_the_holder,
    trouble.damaged_sim,
    account.repair_then_plan,
    trouble.fraud_hold,
    trouble.no_service,
    account.plan_too_small,
    account.family_trip,
    trouble.warranty_repair,
    trouble.plan_without_roaming,
    trouble.found_phone,
    account.large_dispute,
    trouble.warranty_ended,
    account.balance,
    account.second_late_fee,
)


def generate(seed: int) -> Iterator[DomainTask]:
    for number, kind in enumerate(cycle(KINDS)):
        case = Case(Random(f"telecom {seed} {number}"))
        kind(case)
        yield case.task(kind.__name__, number)
