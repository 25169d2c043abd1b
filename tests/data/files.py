"""A small table, and ways to write it and read it back."""

from causal_pp.data.reading import read_data

CLEAN = "dose,état,count\n1,yes,3\n2,no,4\n1,no,5\n"
NAMES = ["dose", "état"]


def summary(data, names=NAMES, **options):
    dataset = read_data(data, names, **options)
    return {v: dataset.domains[v].labels for v in names}, dataset.counts.dense(names).tolist()


def written(tmp_path, content, name="rows.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name
