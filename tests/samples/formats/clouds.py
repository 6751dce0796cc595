"""Point clouds that laspy cannot write: LAZ in chunks of varying size, and COPC."""

import itertools
import struct
from copy import deepcopy

import numpy as np
import pytest

laspy = pytest.importorskip("laspy", reason="needs the extra geo")
lazrs = pytest.importorskip("lazrs", reason="needs the extra geo")


def make_cloud(point_format=6, offsets=(0, 0, 0), extra=(), **dimensions):
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = [0.01] * 3, offsets
    header.add_extra_dims(list(extra))
    cloud = laspy.LasData(header)
    for name, values in dimensions.items():
        setattr(cloud, name, np.array(values))
    cloud.update_header()
    return cloud


def write_in_chunks(path, cloud, sizes, nodes=None):
    """``nodes`` are the chunks' (level, x, y, z) in an octree over 0 to 100. Gives their bytes."""
    header, format = deepcopy(cloud.header), cloud.point_format
    record = lazrs.LazVlr.new_for_compression(format.id, format.num_extra_bytes, True)
    info = laspy.VLR("copc", 1, "", bytes(160))
    header.vlrs.extend([info] * bool(nodes))
    header.vlrs.append(laspy.VLR("laszip encoded", 22204, "", record.record_data()))
    header.are_points_compressed = True
    with open(path, "w+b") as file:
        header.write_to(file)
        start, compressor = file.tell(), lazrs.LasZipCompressor(file, record)
        compressor.reserve_offset_to_chunk_table()
        for chunk in np.split(cloud.points.array, np.cumsum(sizes)[:-1]):
            compressor.compress_many(chunk.tobytes())
            compressor.finish_current_chunk()
        compressor.done()
        file.seek(start)
        n_bytes = [size for _, size in lazrs.read_chunk_table(file, record)][: len(sizes)]
        edges = start + 8 + np.cumsum([0, *n_bytes])
        if nodes:
            _add_octree(file, header, info, zip(nodes, edges, n_bytes, sizes, strict=False))
    return [slice(*ends) for ends in itertools.pairwise(edges)]


def _add_octree(file, header, info, chunks):
    """The root page holds the first node, and points to a second page for the rest."""
    first, *rest = (struct.pack("<4iQii", *node, *place) for node, *place in chunks)
    header.start_of_first_evlr, header.number_of_evlrs = file.seek(0, 2), 1
    root = header.start_of_first_evlr + 60
    pages = first + rest[0][:16] + struct.pack("<Qii", root + 64, 32 * len(rest), -1)
    pages += b"".join(rest)
    file.write(struct.pack("<2x16sHQ32x", b"copc", 1000, len(pages)) + pages)
    info.record_data = struct.pack("<5d2Q", 50, 50, 50, 50, 1, root, 64).ljust(160, b"\0")
    file.seek(0)
    header.write_to(file)


def spoil(path, *places):
    """Make some bytes unreadable, to show that they are not read."""
    data = bytearray(path.read_bytes())
    for place in places:
        data[place] = b"\xff" * len(data[place])
    path.write_bytes(data)
