import numpy as np
import pyarrow as pa
import pytest

from hiergraph import BlendEncoder, Hierarchy
from hiergraph.datasets import simulate_loans


@pytest.mark.service
def test_two_executor_processes_give_the_in_memory_result(spark_cluster):
    loans = simulate_loans(20_000, 300).loans[["NAICS", "default"]].assign(id=np.arange(20_000))
    encoder = BlendEncoder({"NAICS": Hierarchy.naics()})
    expected = encoder.fit_transform(loans, "default", key="id")
    frame = spark_cluster.createDataFrame(pa.table(loans)).repartition(6)
    found = encoder.fit_transform(frame, "default", key="id").orderBy("id").toArrow()
    np.testing.assert_allclose(found["NAICS"], expected["NAICS"], rtol=1e-8)
    # The driver is listed too.
    assert spark_cluster.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3
