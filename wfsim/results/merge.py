"""Merges replications into one `Results`, as if independent copies of the system had run side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wfsim.results.ledger import Columns, Ledger, objects
from wfsim.results.payloads import Payloads
from wfsim.results.results import PoolLog, Results, ShiftLog
from wfsim.results.tables import Tables

type Array = np.typing.NDArray[Any]

_KEY_STRIDE = 2**40  # more than the runs of any replication


def copy_without_tables(results: Results) -> Results:
    """Return `results` without the DataFrames that it has built, which hold most of its memory."""
    return results._with(results._tables)


def merge_results(replications: Sequence[Results]) -> Results:
    """Return the rows of all `replications` in one set of tables.

    Run ids get the suffix "@<index>" to stay unique. Pools of one name become one pool with all of their members.
    """
    first = replications[0]
    ledger = Ledger()
    for index, results in enumerate(replications):
        offset = index * _KEY_STRIDE
        source = results._ledger
        ledger.missed += [(key + offset, record) for key, record in source.missed]
        ledger.samples += [(f"{id}@{index}", age, fields, key + offset) for id, age, fields, key in source.samples]
        ledger.background_costs.append((first._window[0], results.background_cost))
        ledger.field_names |= source.field_names
        ledger.event_types |= source.event_types
    window = first._window[0], max(results._window[1] for results in replications)
    until = max(results._until for results in replications)
    merged = Results(ledger, window, until, first._follow, _merge_pools(replications))
    merged._tables = Tables(_merge_columns([results._tables.columns for results in replications]), until, first._follow)
    return merged


def _merge_columns(parts: Sequence[Columns]) -> Columns:
    runs: list[dict[str, Array]] = []
    records: list[dict[str, Array]] = []
    word_indexes: dict[str, int] = {}
    payloads = Payloads()
    fields_by_workflow: dict[str, set[str]] = {}
    for index, part in enumerate(parts):
        keys = {name: part.runs[name] + index * _KEY_STRIDE for name in ("key", "case")}
        ids = {name: part.runs[name] + f"@{index}" for name in ("id", "run_id")}
        runs.append(part.runs | keys | ids)
        new_indexes = np.array([word_indexes.setdefault(word, len(word_indexes)) for word in part.words], "i4")
        records.append(part.records | {name: new_indexes[part.records[name]] for name in ("kind", "name")})
        payloads.extend_from(part.data)
        for workflow, names in part.fields_of.items():
            fields_by_workflow.setdefault(workflow, set()).update(names)
    field_names = dict.fromkeys(name for part in parts for name in part.fields)
    fields = [dict.fromkeys(field_names, np.full(len(part.runs["key"]), None)) | part.fields for part in parts]
    words = objects(word_indexes, len(word_indexes))
    return Columns(_concatenate(runs), _concatenate(fields), _concatenate(records), payloads, words, fields_by_workflow)


def _concatenate(tables: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _merge_pools(replications: Sequence[Results]) -> list[PoolLog]:
    logs: dict[str, PoolLog] = {}
    jobs: dict[str, list[bytes]] = {}
    shifts: dict[str, list[ShiftLog]] = {}
    for index, results in enumerate(replications):
        for log in results._pools:
            pool_shifts = shifts.setdefault(log.name, [])
            offsets = np.array([0, 0, 0, len(pool_shifts), index * _KEY_STRIDE])
            jobs.setdefault(log.name, []).append((np.frombuffer(log.jobs, "i8").reshape(-1, 5) + offsets).tobytes())
            pool_shifts += [shift._replace(paid_until=results._window[1]) for shift in log.crews]
            if log.name not in logs or log.until > logs[log.name].until:
                logs[log.name] = log
    return [log._replace(jobs=b"".join(jobs[name]), crews=shifts[name]) for name, log in logs.items()]
