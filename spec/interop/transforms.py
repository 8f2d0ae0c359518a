"""SimpleITK and moonwarp map points alike through each other's transform files."""

import numpy as np
import SimpleITK as sitk
from harness import moonwarp

FIELD_ENDINGS = (".nii.gz", ".nrrd", ".mha")


def sample_points(folder, d):
    """Points inside, at the edge of and outside the fields of these checks."""
    points = np.random.default_rng(d).uniform(-12, 12, (400, d))
    np.save(folder / "points.npy", points)
    return points


def assert_same_map(theirs, points, mapped, space, what):
    flip = np.array([-1, -1, 1] if space == "ras" else [1, 1, 1])[: points.shape[1]]
    wanted = flip * np.array([theirs.TransformPoint(point) for point in (flip * points).tolist()])
    np.testing.assert_allclose(mapped, wanted, rtol=0, atol=1e-5, err_msg=what)


def read_with_itk(path):
    if path.name.endswith(FIELD_ENDINGS):
        return sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))
    return sitk.ReadTransform(str(path))


def check_itk_reads_ours(folder):
    names = ["map.tfm", "map.mat", "map.h5", "maps.txt", "maps.mat", "mixed.h5", *("field" + e for e in FIELD_ENDINGS)]
    for d in (2, 3):
        points = sample_points(folder, d)
        for space in ("ras", "pixels"):
            code = f"""
                local d, space, names = {d}, "{space}", {{ {str(names)[1:-1]} }}
                local affine = {{ {{ 1.2, 2.4, 0, -9 }}, {{ 1.6, -1.8, 0, -2 }},
                                  {{ 0, 0, 2.5, -7 }}, {{ 0, 0, 0, 1 }} }}
                local vectors = mw.randn(d == 2 and {{ 6, 7, 2 }} or {{ 5, 6, 7, 3 }})
                local all = {{ map = mw.transform.linear(mw.randn({{ d, d + 1 }}), {{ space = space }}) }}
                all.field = mw.transform.field(mw.image.new(vectors, {{ affine = affine, space = space }}))
                all.maps = mw.transform.chain({{ all.map, mw.transform.linear(mw.randn({{ d, d + 1 }})) }})
                all.mixed = mw.transform.chain({{ all.field, all.maps }})
                local mapped = {{}}
                for _, name in ipairs(names) do
                  all[name:match("%a+")]:save(name)
                  mapped[name] = all[name:match("%a+")]:apply(mw.load("points.npy"))
                end
                mw.save("mapped.npz", mapped)"""
            moonwarp(code, folder)
            mapped = np.load(folder / "mapped.npz")
            for name in names:
                assert_same_map(read_with_itk(folder / name), points, mapped[name], space, f"{d}-D {space} {name}")


def linear_transforms(d, rng):
    transforms = [sitk.AffineTransform(d), sitk.TranslationTransform(d), sitk.ScaleTransform(d)]
    if d == 2:
        transforms += [sitk.Euler2DTransform(), sitk.Similarity2DTransform()]
    else:
        zyx = sitk.Euler3DTransform()
        zyx.SetComputeZYX(True)
        transforms += [zyx, sitk.Euler3DTransform(), sitk.VersorTransform(), sitk.VersorRigid3DTransform()]
        transforms += [sitk.Similarity3DTransform(), sitk.ScaleVersor3DTransform(), sitk.ScaleSkewVersor3DTransform()]
        transforms += [sitk.ComposeScaleSkewVersor3DTransform(), sitk.Transform(3, sitk.sitkQuaternionRigid)]
        transforms += [sitk.Transform(3, sitk.sitkScaleLogarithmic)]
    for transform in transforms:
        fixed = np.array(transform.GetFixedParameters())
        fixed[:d] = rng.uniform(-9, 9, len(fixed[:d]))
        transform.SetFixedParameters(fixed.tolist())
        parameters = np.array(transform.GetParameters())
        transform.SetParameters((parameters + rng.uniform(-0.4, 0.4, len(parameters))).tolist())
    return [*transforms, sitk.Transform(d, sitk.sitkIdentity)]


def oblique_field(d, rng):
    field = sitk.GetImageFromArray(rng.normal(size=(5, 6, 7)[-d:] + (d,)), isVector=True)
    field.SetOrigin((-8, -5, -6)[:d])
    field.SetSpacing((2, 3, 2.5)[:d])
    turn = sitk.Euler2DTransform((0, 0), 0.3) if d == 2 else sitk.Euler3DTransform((0, 0, 0), 0.1, -0.2, 0.3)
    field.SetDirection(turn.GetMatrix())
    return field


def check_we_read_itks(folder):
    rng = np.random.default_rng(0)
    for d in (2, 3):
        points, maps, field = sample_points(folder, d), linear_transforms(d, rng), oblique_field(d, rng)
        written = {f"{i}-{t.GetName()}{ending}": t for i, t in enumerate(maps) for ending in (".tfm", ".mat", ".h5")}
        for ending in (".tfm", ".h5"):
            warp = sitk.DisplacementFieldTransform(sitk.Image(field))
            written["mixed" + ending] = sitk.CompositeTransform([maps[0], maps[3], warp])
        for name, transform in written.items():
            sitk.WriteTransform(transform, str(folder / name))
        for ending in FIELD_ENDINGS:
            sitk.WriteImage(field, folder / ("field" + ending))
            written["field" + ending] = sitk.DisplacementFieldTransform(sitk.Image(field))

        for space in ("ras", "pixels"):
            code = f"""
                local mapped = {{}}
                for _, name in ipairs({{ {str(list(written))[1:-1]} }}) do
                  mapped[name] = mw.transform.read(name, {{ space = "{space}" }}):apply(mw.load("points.npy"))
                end
                mw.save("mapped.npz", mapped)"""
            moonwarp(code, folder)
            mapped = np.load(folder / "mapped.npz")
            for name, transform in written.items():
                assert_same_map(transform, points, mapped[name], space, f"{d}-D {space} {name}")
