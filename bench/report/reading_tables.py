"""The table of docs/TABLES.md."""

from bench.report.results import result
from bench.report.tables import measured_on, table, verdict


def table_speed() -> str:
    report, rows = result("table_speed"), []
    for row in report["tables"]:
        ours, pandas = row["ours"], row["pandas"]
        speedup, share = pandas["seconds"] / ours["seconds"], ours["peak_mb"] / ours["array_mb"]
        rows.append(
            [
                f"{row['case']}, {row['file_mb']:.0f} MB",
                *(f"{row[name]['seconds']:.2f}" for name in ("pandas", "pandas_pyarrow", "ours")),
                f"{speedup:.2f}x: {verdict(speedup >= 1)}",
                *(f"{each['peak_mb']:.0f}" for each in (pandas, ours)),
                f"{share:.1f}x: {verdict(share <= 2)}",
            ]
        )
    times = ["pandas, s", "pandas on Arrow, s", "Ours, s", "Speed-up"]
    memory = ["pandas, MB", "Ours, MB", "Our memory over the array's size"]
    return f"{table(['Table', *times, *memory], rows)}\n\n{measured_on(report)}"


BLOCKS = {"table_speed": table_speed}
