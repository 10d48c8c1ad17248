"""A results file: one Parquet file of the curves, which pandas can read.

`runs` and `meta` are JSON in its metadata. The log's rows are spread, in order, over a list column.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from netbandits.core.persistence import PathLike
from netbandits.core.results import Results
from netbandits.io.atomic import open_atomic

VERSION = 2
_METADATA_KEY = b"netbandits"


def save_results(results: Results, path: PathLike) -> None:
    """Write `results` to `path`, atomically."""
    header = {"version": VERSION, "meta": results.meta, "runs": results.runs.to_dict("list")}
    table = pa.Table.from_pandas(results.curves, preserve_index=False)
    if results.log is not None and len(table):
        rows = pa.RecordBatch.from_pandas(results.log, preserve_index=False).to_struct_array()
        offsets = np.linspace(0, len(rows), len(table) + 1).round().astype(np.int64)
        table = table.append_column("log", pa.LargeListArray.from_arrays(offsets, rows))
    # pandas turns the second key into DataFrame.attrs, for readers without netbandits.
    metadata = {_METADATA_KEY: json.dumps(header), b"PANDAS_ATTRS": json.dumps(results.meta)}
    with open_atomic(path) as file:
        pq.write_table(
            table.replace_schema_metadata(metadata),
            file,
            compression="zstd",
            use_dictionary=["policy", "run", "t", "log.list.element.policy"],
            write_page_checksum=True,
        )


def load_results(path: PathLike) -> Results:
    """Read what ``results.save`` wrote."""
    with Path(path).expanduser().open("rb") as file:
        try:
            table = pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
            header = json.loads((table.schema.metadata or {})[_METADATA_KEY])
            version, runs, meta = header["version"], pd.DataFrame(header["runs"]), header["meta"]
        except (pa.ArrowException, OSError, KeyError, ValueError) as error:
            message = f"{path} is truncated, damaged or not a netbandits results file ({error})"
            raise ValueError(message) from None
    if version > VERSION:
        raise ValueError(f"{path} has format version {version}; upgrade netbandits to read it")
    log = None
    if version > 1 and "log" in table.column_names:
        log = pa.Table.from_struct_array(table["log"].combine_chunks().flatten()).to_pandas()
        table = table.drop_columns("log")
    return Results(table.replace_schema_metadata().to_pandas(), runs, meta, log)
