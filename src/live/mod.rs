//! Launches kernels through cudarc.
