"""The formats that hold time series, by extension."""

from intersubject.io.lines import TEXT, WORKBOOKS

TABLES = (*TEXT, *WORKBOOKS)
NUMPY = (".npy", ".npz")
HDF5 = (".h5", ".hdf5", ".hdf")
IMAGES = (".ptseries.nii", ".nii", ".dtseries.nii", ".gii")
# MNE's readers. Of these, CTF's .ds and EGI's .mff are folders.
SENSORS = (
    *(".fif", ".edf", ".bdf", ".gdf", ".vhdr", ".ahdr", ".set", ".snirf", ".cnt", ".cdt"),
    *(".sqd", ".con", ".nxe", ".nedf", ".lay", ".eeg", ".hdr", ".ds", ".mff"),
)
FOLDERS = (".ds", ".mff")
# Of one recording saved in several formats, the earliest here is read.
FORMATS = (*TABLES, *NUMPY, ".mat", *HDF5, *IMAGES, *SENSORS)
