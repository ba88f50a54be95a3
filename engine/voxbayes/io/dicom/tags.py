"""The DICOM attributes that voxbayes reads. All others are stepped over."""

VRS: dict[int, bytes] = {}
"""Each attribute's value representation, for files that do not state it."""
PRIVATE_GROUPS = (0x0029, 0x200D, 0x3001, 0x7FE1)


def _tag(tag: int, vr: bytes) -> int:
    VRS[tag] = vr
    return tag


MEDIA_CLASS = _tag(0x0002_0002, b"UI")
TRANSFER_SYNTAX = _tag(0x0002_0010, b"UI")

# Identity. The patient's details serve only to be struck out of series descriptions.
CHARACTER_SET = _tag(0x0008_0005, b"CS")
IMAGE_TYPE = _tag(0x0008_0008, b"CS")
SOP_CLASS = _tag(0x0008_0016, b"UI")
SOP_INSTANCE = _tag(0x0008_0018, b"UI")
ACCESSION_NUMBER = _tag(0x0008_0050, b"SH")
MODALITY = _tag(0x0008_0060, b"CS")
MANUFACTURER = _tag(0x0008_0070, b"LO")
SERIES_DESCRIPTION = _tag(0x0008_103E, b"LO")
PATIENT_NAME = _tag(0x0010_0010, b"PN")
PATIENT_ID = _tag(0x0010_0020, b"LO")
OTHER_PATIENT_IDS = _tag(0x0010_1000, b"LO")
OTHER_PATIENT_NAMES = _tag(0x0010_1001, b"PN")
ANGIO_FLAG = _tag(0x0018_0025, b"CS")
STUDY_UID = _tag(0x0020_000D, b"UI")
SERIES_UID = _tag(0x0020_000E, b"UI")
SERIES_NUMBER = _tag(0x0020_0011, b"IS")

# Order in time
ACQUISITION_TIME = _tag(0x0008_0032, b"TM")
COMPONENT = _tag(0x0008_9208, b"CS")
ECHO_TIME = _tag(0x0018_0081, b"DS")
ECHO_NUMBER = _tag(0x0018_0086, b"IS")
TRIGGER_TIME = _tag(0x0018_1060, b"DS")
FRAME_TIME = _tag(0x0018_1063, b"DS")
FRAME_TIMES = _tag(0x0018_1065, b"DS")
FRAME_DATETIME = _tag(0x0018_9074, b"DT")
EFFECTIVE_ECHO_TIME = _tag(0x0018_9082, b"FD")
B_VALUE = _tag(0x0018_9087, b"FD")
ACQUISITION_NUMBER = _tag(0x0020_0012, b"IS")
INSTANCE_NUMBER = _tag(0x0020_0013, b"IS")
TEMPORAL_POSITION = _tag(0x0020_0100, b"IS")
TEMPORAL_INDEX = _tag(0x0020_9128, b"UL")
TRIGGER_DELAY = _tag(0x0020_9153, b"FD")
TIME_OFFSET = _tag(0x0020_930D, b"FD")

# Geometry
SLICE_THICKNESS = _tag(0x0018_0050, b"DS")
SLICE_STEP = _tag(0x0018_0088, b"DS")
IMAGER_PIXEL_SPACING = _tag(0x0018_1164, b"DS")
POSITION = _tag(0x0020_0032, b"DS")
ORIENTATION = _tag(0x0020_0037, b"DS")
SLICE_LOCATION = _tag(0x0020_1041, b"DS")
IN_STACK_POSITION = _tag(0x0020_9057, b"UL")
VOLUME_POSITION = _tag(0x0020_9301, b"FD")
VOLUME_ORIENTATION = _tag(0x0020_9302, b"FD")
PIXEL_SPACING = _tag(0x0028_0030, b"DS")
FRAME_OFFSETS = _tag(0x3004_000C, b"DS")

# Ultrasound
REGIONS = _tag(0x0018_6011, b"SQ")
REGION_FORMAT = _tag(0x0018_6012, b"US")
REGION_BOUNDS = [_tag(0x0018_6018 + 2 * side, b"UL") for side in range(4)]  # x0, y0, x1, y1
REGION_UNITS = [_tag(0x0018_6026, b"US"), _tag(0x0018_6024, b"US")]  # y, x
REGION_STEPS = [_tag(0x0018_602E, b"FD"), _tag(0x0018_602C, b"FD")]  # y, x
DATA_TYPE = _tag(0x0018_9808, b"CS")

# Pixels
SAMPLES = _tag(0x0028_0002, b"US")
PHOTOMETRIC = _tag(0x0028_0004, b"CS")
PLANAR = _tag(0x0028_0006, b"US")
FRAMES = _tag(0x0028_0008, b"IS")
ROWS = _tag(0x0028_0010, b"US")
COLUMNS = _tag(0x0028_0011, b"US")
BITS_ALLOCATED = _tag(0x0028_0100, b"US")
BITS_STORED = _tag(0x0028_0101, b"US")
SIGNED = _tag(0x0028_0103, b"US")
BURNED_IN = _tag(0x0028_0301, b"CS")
INTERCEPT = _tag(0x0028_1052, b"DS")
SLOPE = _tag(0x0028_1053, b"DS")
MODALITY_LUT = _tag(0x0028_3000, b"SQ")
DOSE_SCALING = _tag(0x3004_000E, b"DS")
FLOAT_PIXELS, DOUBLE_PIXELS, PIXELS = 0x7FE0_0008, 0x7FE0_0009, 0x7FE0_0010

# Enhanced images keep the attributes above in these groups, for all frames or for each.
SHARED_GROUPS = _tag(0x5200_9229, b"SQ")
PER_FRAME_GROUPS = _tag(0x5200_9230, b"SQ")
FUNCTIONAL_GROUPS = {
    _tag(tag, b"SQ")
    for tag in (
        0x0018_9114,  # MR echo
        0x0018_9117,  # MR diffusion
        0x0018_9118,  # cardiac synchronisation
        0x0018_9226,  # MR frame type
        0x0018_9807,  # image data type
        0x0020_9111,  # frame content
        0x0020_9113,  # plane position, patient
        0x0020_9116,  # plane orientation, patient
        0x0020_930E,  # plane position, volume
        0x0020_930F,  # plane orientation, volume
        0x0020_9310,  # temporal position
        0x0028_9110,  # pixel measures
        0x0028_9145,  # pixel value transformation
    )
}
