import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import locum
from locum import LocumError


def test_its_own_loader_and_torch_s_give_the_stored_rows(remedial):
    rows = locum.TorchDataset(remedial.folder, "val")
    ours, usual = list(rows.loader(128, shuffle=False)), list(DataLoader(rows, 128))

    torch.testing.assert_close([list(batch) for batch in ours], usual)
    assert [list(role) for role in ours[0]] == [remedial.benchmark.inputs, remedial.benchmark.outputs]
    np.testing.assert_array_equal(torch.cat([targets["a_or"] for _, targets in ours]), remedial["val"]["a_or"])


def test_a_shuffled_epoch_has_each_solved_row_once(tmp_path):
    data = locum.generate("grid14-risk", tmp_path, rows=300, settings={"keep_failed": True})
    rows, solved = locum.TorchDataset(data), data["train"]["a_or"][data["train"]["status"] == 0, 0]
    seen = torch.cat([targets["a_or"][:, 0] for _, targets in rows.loader(64)]).tolist()

    assert len(rows) == len(solved) < 300
    assert seen != solved.tolist() and sorted(seen) == sorted(solved)


def test_a_worker_is_sent_no_rows(remedial):
    rows = locum.TorchDataset(remedial)
    first, sent = rows[7], pickle.dumps(rows)
    assert len(sent) < 10_000
    torch.testing.assert_close(pickle.loads(sent)[7], first)


def test_a_wrong_split_or_device_is_refused(remedial):
    with pytest.raises(LocumError, match="Did you mean 'train'"):
        locum.TorchDataset(remedial, "trian")
    for device in "gpu", "cuda:99", "meta":
        with pytest.raises(LocumError, match="--device cpu"):
            locum.train("fc", remedial, device=device)
