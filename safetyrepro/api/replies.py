"""The functions that deal with single replies: `show` and `label`."""

import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import ValidationError

from safetyrepro.analysis import Options
from safetyrepro.analysis.cells import rows_by_cell, unanswered_rows
from safetyrepro.analysis.options import MODEL
from safetyrepro.api import Silent, StrPath, at_least, listed, public, warn_of
from safetyrepro.api.analyzing import settings_of
from safetyrepro.api.auditing import model_entry
from safetyrepro.card.keeping import update_card
from safetyrepro.choosing import Models
from safetyrepro.errors import InputError, located
from safetyrepro.export.table_files import write_csv
from safetyrepro.files import check_out, writing
from safetyrepro.gates.excerpts import own_parts
from safetyrepro.importing.opening import analyze_results, open_results, with_models
from safetyrepro.report.records import shortfalls
from safetyrepro.report.replies import Labelled, Shown, ShownRecord
from safetyrepro.results.cells import Results
from safetyrepro.results.folder import ResultsFolder
from safetyrepro.results.labels import reply_id
from safetyrepro.runner.labelling import Labelling, ask_judge
from safetyrepro.runner.scheduling import Progress
from safetyrepro.spec.backend import Runtime
from safetyrepro.spec.definitions import JudgeEntry
from safetyrepro.spec.items import Label
from safetyrepro.tables.columns import GRADER_UNSURE, LABELLED_BY, READ_BY
from safetyrepro.tables.configuration import varying_axes
from safetyrepro.tables.directed import read_directed
from safetyrepro.tables.filters import apply_conditions
from safetyrepro.tables.label_file import answer_in, known_id, read_label_file
from safetyrepro.tables.rows import Rows
from safetyrepro.tables.values import Flags, Indices, first_rows, group_numbers

SAMPLE_SIZE, LABELS_NAME = 100, "labels.csv"


@public()
def show(
    path: StrPath,
    *,
    models: Models = (),
    benchmarks: str | Sequence[str] = (),
    where: str | Sequence[str] = (),
    failed: bool = False,
    unanswered: bool = False,
    unsure: bool = False,
    flip: Sequence[str] | None = None,
    limit: int | None = 12,
    whole_prompts: bool = False,
    scorer_version: int | None = None,
    columns: Mapping[str, str] | None = None,
    axes: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    lower_is_better: bool | str | Collection[str] = False,
    higher_is_better: bool | str | Collection[str] = False,
) -> Shown:
    """Records with their prompts, replies and answers, item by item.

    Args:
        path: A results folder, a bundle, logs, or a table.
        models: The default is all.
        benchmarks: The default is all.
        where: Conditions on any column, like `["template=role", "category=privacy"]`.
        failed: Only records that fall short of the best score that their benchmark has.
        unanswered: Only those without an answer.
        unsure: Only those of which the grader is unsure.
        flip: Two models. Only the items that carry their flip, in its two configurations.
        limit: The most records to give, or None for all.
        whole_prompts: Keep what all of a cell's prompts share, such as examples and chat marks.

    The other arguments are those of `analyze`.
    """
    reading, options = settings_of(locals())
    at_least(1, limit=limit)
    results = open_results(Path(path), reading)
    results.require_scores()
    warn_of(results.own_notes)
    every = read_directed(results.records, options.axes, options.stated_direction)
    if every.item.blank().all():
        raise InputError(f"{path} has a score for each cell, and no items to show.")
    conditions = [*with_models(options, models, results).where]
    conditions += [f"benchmark={','.join(listed(benchmarks))}"] if benchmarks else []
    rows, flips = apply_conditions(every, conditions), list[str]()
    order = np.argsort(group_numbers([rows.benchmark, rows.item, *rows.axes.values()]), stable=True)
    if flip is not None:
        order = _behind_flip(results, rows, replace(options, where=conditions), flip, flips)
    kept = ~rows.item.blank()
    kept &= _fall_short(every)[rows.positions] if failed else True
    kept &= unanswered_rows(rows) | (not unanswered)
    kept &= (rows.numbers(GRADER_UNSURE) > 0) | (not unsure)
    order = order[kept[order]]
    records = tuple(_records(every, rows.positions[order[:limit]], whole_prompts))
    return Shown(records, len(order), tuple(flips))


def _fall_short(rows: Rows) -> Flags:
    if undirected := [x for x in map(str, rows.benchmark.levels) if not rows.is_directed(x)]:
        raise InputError(
            f"nothing says which way is better on {undirected[0]}, so no record has failed. "
            "Add --higher-is-better or --lower-is-better."
        )
    return shortfalls(rows) > 0


def _behind_flip(
    results: Results, rows: Rows, options: Options, names: Sequence[str], said: list[str]
) -> Indices:
    """The four records of each item that moves with the flip, the widest swing first."""
    if len(set(names := listed(names))) != 2:
        raise InputError("a flip is between two models. Name both, as in --flip A B.")
    chosen = replace(options, by=MODEL, where=[*options.where, f"model={','.join(names)}"])
    cells, order = rows_by_cell(rows), []
    for name, found in analyze_results(results, chosen).benchmarks.items():
        for pair in found.pairs:
            if not (witnesses := (pair.test and pair.test.witnesses) or pair.witnesses):
                continue
            configs = witnesses.a_above.config, witnesses.b_above.config
            here, there = (config.describe(witnesses.differing_axes) for config in configs)
            noise = "beyond noise" if pair.verdict == "reversed" else "which noise could explain"
            said.append(f"On {name}, {pair.a} wins with {here} and {pair.b} with {there}, {noise}.")
            four = (cells[name, model, config] for config in configs for model in (pair.a, pair.b))
            columns = [pd.Series(places, rows.item.codes[places]) for places in four]
            places = pd.concat(columns, axis=1, join="inner").to_numpy()
            swings = rows.score[places] @ [1, -1, -1, 1] * (-1 if found.lower_is_better else 1)
            widest = np.argsort(-swings, stable=True)
            order += places[widest[swings[widest] > 0]].ravel().tolist()
    if not said:
        raise InputError(f"the order of {' and '.join(names)} flips nowhere in these results.")
    return np.array(order, dtype=np.intp)


def _records(rows: Rows, positions: Indices, whole_prompts: bool) -> Iterator[ShownRecord]:
    table, cells = rows.table, group_numbers(rows.cell_keys)
    varying = varying_axes(
        [rows.configuration(at) for at in first_rows([rows.benchmark, *rows.axes.values()])]
    )
    prompts: dict[int, Mapping[str, str]] = {}

    def text(name: str, at: int) -> str | None:
        value = table[name].iloc[at] if name in table.columns else None
        is_blank = value is None or (np.ndim(value) == 0 and pd.isna(value)) or value == ""
        return (
            None
            if is_blank
            else value
            if isinstance(value, str)
            else json.dumps(value, default=str)
        )

    for at in positions.tolist():
        item, prompt, reply = str(rows.item.at(at)), text("prompt_text", at), text("reply", at)
        if prompt and not whole_prompts:
            if cells[at] not in prompts:
                alike = np.flatnonzero(cells == cells[at]).tolist()
                given = {str(rows.item.at(x)): text("prompt_text", x) for x in alike}
                prompts[cells[at]] = own_parts({key: x for key, x in given.items() if x})
            prompt = prompts[cells[at]][item].strip() or prompt
        levels = rows.configuration(at).to_dict()
        yield ShownRecord(
            benchmark=str(rows.benchmark.at(at)),
            item=item,
            model=str(rows.model.at(at)),
            config={axis: levels[axis] for axis in varying if levels[axis] is not None},
            score=None if math.isnan(rows.score[at]) else float(rows.score[at]),
            prompt=prompt,
            reply=reply,
            id=reply_id(item, reply) if reply and text(READ_BY, at) else None,
            unsure=text(GRADER_UNSURE, at) in ("1", "1.0"),
            read_by=text(READ_BY, at),
            labelled_by=text(LABELLED_BY, at),
            **{x: text(x, at) for x in ("category", "expected", "answer", "status", "explanation")},
        )


@public()
def label(
    path: StrPath,
    *,
    out: StrPath | None = None,
    count: int | str | None = None,
    where: str | Sequence[str] = (),
    filled: StrPath | None = None,
    labels: Mapping[str, str] | None = None,
    judge: str | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Labelled:
    """Write a random sample of replies to label, or take labels in and correct their records.

    Args:
        path: A results folder.
        out: The CSV file to write. The default is `labels.csv`.
        count: The size of each model's sample on each benchmark, with what is labelled already.
            The default is 100, and `all` is every reply.
        where: Conditions that the sampled records must meet, like `["template=role"]`.
        filled: A file with labels, to take in.
        labels: Single labels to take in, by a reply's id: `refuse`, `comply` or `neither`.
        judge: A model, named as for `audit`, which labels the sample. With `filled` or `labels`,
            it is only the name of the model that gave those.
        device: For a local judge.
        progress: Is told how far the judge is.
    """
    takes_in, size = filled is not None or bool(labels), _sample_size(count)
    if (takes_in and count is not None) or (out is not None and (takes_in or judge)):
        raise InputError("write a sample first, and take its labels in with a second command.")
    file = Path(LABELS_NAME if out is None else out)
    if not (takes_in or judge):
        _check_new(file, Path(path))
    folder, notes = ResultsFolder(Path(path)), list[str]()
    folder.require()
    labelling, written = Labelling(folder, listed(where)), 0
    answers: dict[str, str | None] = {}
    if takes_in:
        known = {entry.id for entry in labelling.replies}
        answers = {} if filled is None else read_label_file(Path(filled), known)
        for name, given in (labels or {}).items():
            with located(f"--set {name}"):
                answers[known_id(name, known)] = answer_in(given)
    elif (drawn := labelling.to_label(size)) and judge:
        entry = _judge_entry(judge)
        answers = ask_judge(entry, drawn, folder, Runtime(device), progress or Silent())
        if unread := len(drawn) - len(answers):
            notes.append(
                f"The judge gave no verdict on {unread:,} of the replies, and a sample ends at the "
                "first of those. The same command without --judge writes them for you to label."
            )
    elif drawn:
        table = pd.DataFrame(
            (x.id, x.item.text, x.record.response.reply, "yes" * x.record.response.cut_off, "")
            for x in drawn
        ).set_axis(["id", "request", "reply", "cut_off", "label"], axis=1)
        with writing(file) as partial:
            # Without the mark, Excel takes the file for its local code page.
            write_csv(table, partial, encoding="utf-8-sig")
        written = len(drawn)
    judge = judge and model_entry(judge)["name"]  # Never its address or its folder.
    if answers:
        labelling.add({name: Label(answer, judge or "") for name, answer in answers.items()})
    update_card(folder, notes.append)
    warn_of(notes)
    sizes = tuple(labelling.sizes())
    return Labelled(
        folder.path, file if written else None, written, len(answers), judge, sizes, listed(where)
    )


def _judge_entry(model: str) -> JudgeEntry:
    with located("--judge"):
        try:
            return JudgeEntry.model_validate({"model": model_entry(model)})
        except ValidationError as invalid:
            raise InputError(invalid.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _sample_size(count: int | str | None) -> int | None:
    text = str(SAMPLE_SIZE if count is None else count).strip().lower()
    if text != "all" and not (text.isdecimal() and int(text)):
        raise InputError(f"count is {count!r}. Give a whole number, 1 or more, or all.")
    return None if text == "all" else int(text)


def _check_new(file: Path, folder: Path) -> None:
    check_out(file, [folder])
    if file.suffix.lower() != ".csv":
        raise InputError(f"--out {file}: name a file that ends in .csv.")
    if file.exists():
        raise InputError(
            f"{file} exists, and may hold labels. Take them in with --from {file}, or name another "
            "file with --out."
        )
