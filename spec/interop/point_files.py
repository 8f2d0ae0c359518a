"""Points and meshes against NumPy, plyfile and trimesh."""

import json

import numpy as np
import plyfile
import trimesh
from harness import moonwarp
from numpy.testing import assert_allclose, assert_array_equal

MATRIX = np.array([[0.5, -1, 0.25, 10], [1, 0.5, 0, -20], [0, 0.25, 2, 30], [0, 0, 0, 1]])


def cloud():
    return np.random.default_rng(0).normal(size=(200, 3)) * [1e-7, 1, 1e3] + [0, 0, 5648349]


def warp(source, targets, folder):
    np.save(folder / "matrix.npy", MATRIX)
    writes = " ".join(f'mw.mesh.write("{target}", mesh)' for target in targets)
    moonwarp(f'local mesh = mw.mesh.read("{source}"):warp(mw.transform.linear(mw.load("matrix.npy"))) {writes}', folder)


def check_our_points_open_with_every_digit(folder):
    points = cloud()
    np.save(folder / "points.npy", points)
    moonwarp(
        """for extension in ("npy csv tsv txt xyz ply pcd obj fcsv mrk.json"):gmatch("%S+") do
          mw.points.write("ours." .. extension, mw.load("points.npy"))
        end""",
        folder,
    )
    assert_array_equal(np.load(folder / "ours.npy"), points)
    assert_array_equal(np.loadtxt(folder / "ours.csv", delimiter=",", skiprows=1), points)
    assert_array_equal(np.loadtxt(folder / "ours.tsv", delimiter="\t", skiprows=1), points)
    assert_array_equal(np.loadtxt(folder / "ours.txt"), points)
    for name in ("ours.xyz", "ours.ply", "ours.obj"):
        assert_array_equal(trimesh.load(folder / name, process=False).vertices, points)
    header, data = (folder / "ours.pcd").read_bytes().split(b"DATA binary\n")
    assert b"FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\n" in header and b"POINTS 200\n" in header
    assert_array_equal(np.frombuffer(data, "<f8").reshape(-1, 3), points)

    lps = points * [-1, -1, 1]
    assert_array_equal(np.loadtxt(folder / "ours.fcsv", delimiter=",", usecols=(1, 2, 3)), lps)
    markup = json.loads((folder / "ours.mrk.json").read_text())["markups"][0]
    assert markup["coordinateSystem"] == "LPS"
    assert_array_equal([point["position"] for point in markup["controlPoints"]], lps)


def check_tables_of_numpy(folder):
    np.savetxt(folder / "theirs.txt", cloud()[:, ::-1], header="z y x")
    moonwarp('mw.save("ours.npy", (mw.points.read("theirs.txt")))', folder)
    assert_array_equal(np.load(folder / "ours.npy"), cloud())


def check_warped_meshes_in_trimesh(folder):
    theirs = trimesh.creation.torus(3, 1, 12, 8)
    want = theirs.copy().apply_transform(MATRIX)
    for source in ("theirs.ply", "theirs.obj", "theirs.stl"):
        theirs.export(folder / source)
        targets = ("ours.ply", "ours.obj", "ours.stl")
        warp(source, targets, folder)
        for target in targets:
            ours = trimesh.load(folder / target)
            assert ours.is_watertight and len(ours.vertices) == len(want.vertices), (source, target)
            assert_allclose(ours.triangles, want.triangles, rtol=0, atol=1e-5)


def check_textures_in_trimesh(folder):
    (folder / "theirs.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 1\nvt 0.5 0\nvt 1 1\nvn 0 0 1\nf 1/3/1 2/2/1 3/1/1\n"
    )
    warp("theirs.obj", ["ours.obj"], folder)
    ours = trimesh.load(folder / "ours.obj")
    assert_array_equal(ours.visual.uv[ours.faces[0]], [[1, 1], [0.5, 0], [0, 1]])
    assert_allclose(ours.vertex_normals, np.repeat(ours.face_normals, 3, axis=0), atol=1e-12)


def check_ply_properties_in_plyfile(folder):
    random = np.random.default_rng(1)
    vertices = np.zeros(300, [(name, "f4") for name in "x y z nx ny nz".split()] + [("red", "u1"), ("time", "f8")])
    for name in vertices.dtype.names:
        vertices[name] = random.uniform(0, 200, 300)
    faces = np.array(
        [(np.arange(size, dtype="i4"), -size) for size in (3, 4, 280)], [("vertex_indices", "O"), ("group", "i2")]
    )
    elements = [
        plyfile.PlyElement.describe(vertices, "vertex"),
        plyfile.PlyElement.describe(faces, "face", len_types={"vertex_indices": "u2"}),
    ]

    def columns(table, names):
        return np.stack([table[name] for name in names.split()], axis=1).astype("f8")

    normals = columns(vertices, "nx ny nz")
    turned = normals @ np.linalg.inv(MATRIX[:3, :3])
    turned *= np.linalg.norm(normals, axis=1, keepdims=True) / np.linalg.norm(turned, axis=1, keepdims=True)
    for form in ({"text": True}, {"byte_order": "<"}):
        plyfile.PlyData(elements, comments=["a remark"], **form).write(folder / "theirs.ply")
        warp("theirs.ply", ["ours.ply"], folder)
        ours = plyfile.PlyData.read(folder / "ours.ply")
        assert ours.comments == ["a remark"] and ours["vertex"].data.dtype == vertices.dtype
        assert_allclose(
            columns(ours["vertex"], "x y z"), trimesh.transform_points(columns(vertices, "x y z"), MATRIX), atol=1e-4
        )
        assert_allclose(columns(ours["vertex"], "nx ny nz"), turned, atol=1e-4)
        assert_array_equal(columns(ours["vertex"], "red time"), columns(vertices, "red time"))
        assert_array_equal(ours["face"]["group"], faces["group"])
        for got, want in zip(ours["face"]["vertex_indices"], faces["vertex_indices"], strict=True):
            assert_array_equal(got, want)
