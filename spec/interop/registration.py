"""SimpleITK reproduces the warped image of `moonwarp register` from the files that it writes."""

import subprocess

import numpy as np
import SimpleITK as sitk
from harness import EXECUTABLE


def specimen(shape, seed=1):
    noise = sitk.GetImageFromArray(np.random.default_rng(seed).random(shape, dtype=np.float32))
    return sitk.RescaleIntensity(sitk.SmoothingRecursiveGaussian(noise, 3), 0, 255)


def register_and_compare(folder, fixed, ending):
    d = fixed.GetDimension()
    turn = sitk.AffineTransform(d)
    turn.SetCenter(fixed.TransformContinuousIndexToPhysicalPoint([size / 2 for size in fixed.GetSize()]))
    turn.Rotate(0, 1, 0.1)
    turn.Translate([2.0] * d)
    sitk.WriteImage(fixed, folder / f"fixed{ending}")
    sitk.WriteImage(sitk.Resample(fixed, turn), folder / f"moving{ending}")
    moving = sitk.ReadImage(folder / f"moving{ending}", sitk.sitkFloat32)

    for kind, name in (("deformable", "field.nii.gz"), ("affine", "affine.mat")):
        command = [EXECUTABLE, "register", f"fixed{ending}", f"moving{ending}", "-o", kind, "--transform", kind]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        path = folder / kind / name
        if kind == "affine":
            transform = sitk.ReadTransform(str(path))
        else:
            transform = sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))
        theirs = sitk.GetArrayFromImage(sitk.Resample(moving, fixed, transform))
        ours = sitk.ReadImage(folder / kind / "warped.nii.gz")
        np.testing.assert_allclose(ours.GetOrigin(), fixed.GetOrigin(), atol=1e-4)
        np.testing.assert_allclose(sitk.GetArrayFromImage(ours), theirs, atol=0.01, err_msg=name)
        assert np.median(np.abs(theirs - sitk.GetArrayFromImage(fixed))) < 3


def check_an_oblique_volume(folder):
    fixed = specimen((30, 36, 40))
    fixed.SetSpacing((1, 1.2, 1.5))
    fixed.SetOrigin((10, -20, 5))
    fixed.SetDirection((0.8, 0.6, 0, -0.6, 0.8, 0, 0, 0, -1))
    register_and_compare(folder, fixed, ".nii.gz")


def check_a_picture(folder):
    register_and_compare(folder, sitk.Cast(specimen((90, 120)), sitk.sitkUInt8), ".png")
