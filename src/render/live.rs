//! `bench` and `probe`.
