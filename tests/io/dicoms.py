"""DICOM files written by pydicom, and Kretz streams."""

import struct

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

QLAB_CLASS = "1.2.840.113543.6.6.1.3.10002"


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def decimals(values):
    return [f"{value:.6f}" for value in values]


def image(pixels, sop_class=uid.MRImageStorage, photometric="MONOCHROME2", **attributes):
    dataset = item(
        SOPClassUID=sop_class,
        PatientName="Canary^Zoë",
        PatientID="QX4711",
        PatientBirthDate="19810203",
        StudyDate="20240506",
        SpecificCharacterSet="ISO_IR 192",
        Modality="MR",
        StudyInstanceUID="1.2.3",
        SeriesInstanceUID="1.2.3.4",
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.set_pixel_data(pixels, photometric, pixels.itemsize * 8)
    dataset.update(attributes)
    return dataset


def write(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def cosines(grid):
    return [*grid.direction[:, 2], *grid.direction[:, 1]]


def slices(volume, positions=None, **attributes):
    """Instance numbers run against the positions, so that they cannot stand in for them."""
    grid = volume.grid
    if positions is None:
        positions = [grid.to_world((z, 0, 0)) for z in range(grid.shape[0])]
    return [
        image(
            pixels,
            ImagePositionPatient=decimals(position),
            ImageOrientationPatient=decimals(cosines(grid)),
            PixelSpacing=decimals(grid.spacing[1:]),
            InstanceNumber=100 - number,
            **attributes,
        )
        for number, (pixels, position) in enumerate(zip(volume.voxels, positions, strict=True))
    ]


def write_all(datasets, folder, name="IM{}"):
    for number, index in enumerate(np.random.default_rng(1).permutation(len(datasets))):
        write(datasets[index], folder / name.format(number))
    return folder


def enhanced(volumes):
    """Frames in no useful order; each volume is a time point."""
    grid = volumes[0].grid
    order = [(t, z) for z in (3, 0, 4, 1, 2) for t in reversed(range(len(volumes)))]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=decimals(cosines(grid)))],
        PixelMeasuresSequence=[item(PixelSpacing=decimals(grid.spacing[1:]), SliceThickness=9)],
    )
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=decimals(grid.to_world((z, 0, 0))))],
            FrameContentSequence=[item(TemporalPositionIndex=t + 1)],
        )
        for t, z in order
    ]
    dataset = image(
        np.stack([volumes[t].voxels[z] for t, z in order]),
        uid.EnhancedMRImageStorage,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
    )
    dataset["PerFrameFunctionalGroupsSequence"].is_undefined_length = True
    frames[0].is_undefined_length_sequence_item = True
    return dataset


def enhanced_ultrasound(volumes):
    """With a flow plane before every tissue plane."""
    grid = volumes[0].grid
    kinds = ("FLOW_VELOCITY", "TISSUE_INTENSITY")
    order = [(t, z, k) for z in (3, 0, 4, 1, 2) for t in range(len(volumes))[::-1] for k in kinds]
    shared = item(
        PlaneOrientationVolumeSequence=[item(ImageOrientationVolume=cosines(grid))],
        PixelMeasuresSequence=[item(PixelSpacing=decimals(grid.spacing[1:]))],
    )
    frames = [
        item(
            PlanePositionVolumeSequence=[item(ImagePositionVolume=[*grid.to_world((z, 0, 0))])],
            TemporalPositionSequence=[item(TemporalPositionTimeOffset=0.04 * t)],
            ImageDataTypeSequence=[item(DataType=kind)],
        )
        for t, z, kind in order
    ]
    return image(
        np.stack([volumes[t].voxels[z] * (kind == kinds[1]) for t, z, kind in order]),
        uid.EnhancedUSVolumeStorage,
        Modality="US",
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
    )


def ultrasound(pixels, photometric="MONOCHROME2", **attributes):
    attributes = {"Modality": "US", **attributes}
    return image(pixels, uid.UltrasoundMultiFrameImageStorage, photometric, **attributes)


def qlab(volumes):
    dz, dy, dx = volumes[0].spacing / 10
    dataset = image(
        np.concatenate([volume.voxels for volume in volumes]),
        QLAB_CLASS,
        Modality="US",
        NumberOfFrames=len(volumes),
        FrameTime=40,
        PhysicalDeltaX=dx,
        PhysicalDeltaY=dy,
    )
    block = dataset.private_block(0x3001, "Philips3D", create=True)
    block.add_new(1, "UL", volumes[0].shape[0])
    block.add_new(3, "FD", dz)
    return dataset


def affiniti(volume):
    dataset = ultrasound(volume.voxels)
    dataset.private_block(0x200D, "Philips US Imaging DD 033", create=True).add_new(3, "LO", "1")
    block = dataset.private_block(0x200D, "Philips US Imaging DD 036", create=True)
    block.add_new(3, "LO", decimals(volume.spacing[::-1]))
    return dataset


def kretz(samples, records):
    sizes = {(0xC000, n + 1): struct.pack("<H", size) for n, size in enumerate(samples.shape[::-1])}
    every = {(0x0110, 2): b"Canary", **sizes, (0xD000, 1): samples.tobytes(), **records}
    return b"KRETZFILE 1.0   " + b"".join(
        struct.pack("<HHI", *tag, len(data)) + data
        for tag, data in every.items()
        if data is not None
    )


def kretz_sweep(field, shape=(40, 50, 90), **records):
    """Samples `field`, a function of points, along the beams of an off-centre sweep."""
    step, first, second = 0.5, 30.0, 12.0
    phi, theta = np.linspace(-0.3, 0.55, shape[0]), np.linspace(-0.6, 0.35, shape[1])
    r, b = (first + np.arange(shape[2])) * step, -second * step
    u = r * np.cos(theta)[:, None] - b
    x, sweep = r * np.sin(theta)[:, None], phi[:, None, None]
    places = np.stack(np.broadcast_arrays(x, -u * np.sin(sweep), b + u * np.cos(sweep)), -1)
    geometry = {
        (0xC100, 1): struct.pack("<d", step / 1000),
        (0xC200, 1): struct.pack("<d", first),
        (0xC200, 2): struct.pack("<d", second),
        (0xC300, 1): (phi + np.pi / 2).tobytes(),
        (0xC300, 2): (theta + np.pi / 2).tobytes(),
    }
    return kretz(np.rint(field(places)).astype(np.uint8), geometry), places
