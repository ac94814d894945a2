//! Many sessions side by side, across commits and machines.
