"""What people run today. An ITK pipeline reads its input and computes, but writes nothing."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkUnsignedCharArray
from vtkmodules.vtkCommonDataModel import vtkImageData, vtkPiecewiseFunction
from vtkmodules.vtkRenderingCore import vtkColorTransferFunction, vtkRenderer, vtkVolume
from vtkmodules.vtkRenderingVolume import vtkFixedPointVolumeRayCastMapper

from voxbayes.threads import thread_count
from voxbayes_app.render.camera import pixel_size
from voxbayes_app.render.layers import Cast
from voxbayes_app.render.probe import open_window
from voxbayes_app.scene import Camera

DIFFUSION_STEPS = 10
CANNY_SIGMA_VOXELS = 2.5
FRANGI_SIGMAS_VOXELS = (0.8, 1.3, 2.0, 3.0)

sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(thread_count())
sitk.ProcessObject.GlobalWarningDisplayOff()


def read(path: Path) -> sitk.Image:
    if not path.is_dir():
        return sitk.ReadImage(path)
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)))


def canny(path: Path, diffuse: bool = False) -> None:
    image = sitk.ReadImage(path, sitk.sitkFloat32)
    voxel = min(image.GetSpacing())
    if diffuse:
        image = sitk.CurvatureAnisotropicDiffusion(
            image, timeStep=voxel / 17, numberOfIterations=DIFFUSION_STEPS
        )
    variance = [(CANNY_SIGMA_VOXELS * voxel) ** 2] * image.GetDimension()
    sitk.CannyEdgeDetection(image, lowerThreshold=2, upperThreshold=4, variance=variance)


def frangi(path: Path) -> None:
    image = sitk.RescaleIntensity(sitk.ReadImage(path, sitk.sitkFloat32), 0, 100)
    strongest = None
    for sigma in (voxels * min(image.GetSpacing()) for voxels in FRANGI_SIGMAS_VOXELS):
        response = sitk.ObjectnessMeasure(sitk.SmoothingRecursiveGaussian(image, sigma) * sigma**2)
        strongest = response if strongest is None else sitk.Maximum(strongest, response)


class FixedPoint:
    """VTK's fastest ray caster on a posterior, with voxbayes's box, opacity, step and camera."""

    def __init__(self, cast: Cast, size: tuple[int, int]) -> None:
        import vtkmodules.vtkRenderingVolumeOpenGL2  # noqa: F401  (shows the mapper's image)

        field, self._size = cast.packed.field, size
        self._grid = grid = field.grid
        on_sheet = field.values >= 128  # within a voxel of it
        image = vtkImageData(dimensions=grid.shape[::-1], spacing=grid.spacing[::-1])
        probability = (field.attributes[..., 2] * on_sheet).ravel()
        image.GetPointData().SetScalars(numpy_to_vtk(probability, deep=True))

        mapper = vtkFixedPointVolumeRayCastMapper()
        mapper.SetInputData(image)
        mapper.SetNumberOfThreads(thread_count())
        mapper.AutoAdjustSampleDistancesOff()
        self._mapper, self._step = mapper, cast.step
        opacity, colour = vtkPiecewiseFunction(), vtkColorTransferFunction()
        for value, alpha in cast.curve:
            opacity.AddPoint(255 * value, alpha)
            colour.AddRGBPoint(255 * value, 1.0, 0.8, 0.65)
        volume = vtkVolume(mapper=mapper)
        style = volume.GetProperty()
        style.SetScalarOpacity(opacity)
        style.SetColor(colour)
        style.SetScalarOpacityUnitDistance(grid.spacing.min())
        style.SetInterpolationTypeToLinear()
        style.ShadeOn()

        self._renderer, self._window = vtkRenderer(), open_window()
        self._renderer.AddVolume(volume)
        self._window.AddRenderer(self._renderer)
        self._window.SetSize(*size)

    def pixels(self, camera: Camera) -> np.ndarray:
        """The mapper takes no direction matrix, so the camera moves to the grid's own axes."""
        grid, lens = self._grid, self._renderer.GetActiveCamera()
        focus, forward, up = (
            np.array(vector) @ grid.direction[:, ::-1]
            for vector in (camera.focus - grid.origin, camera.forward, camera.up)
        )
        lens.ParallelProjectionOn()
        lens.SetFocalPoint(*focus)
        lens.SetPosition(*focus - forward * 4 * max(camera.span))
        lens.SetViewUp(*up)
        lens.SetParallelScale(pixel_size(camera, self._size) * self._size[1] / 2)
        self._renderer.ResetCameraClippingRange()
        self._mapper.SetSampleDistance(self._step / np.linalg.norm(forward / grid.spacing[::-1]))
        self._window.Render()
        (width, height), data = self._size, vtkUnsignedCharArray()
        self._window.GetRGBACharPixelData(0, 0, width - 1, height - 1, 0, data, 0)
        return np.array(memoryview(data)).reshape(height, width, 4)[::-1]

    def close(self) -> None:
        self._window.Finalize()
