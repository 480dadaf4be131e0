//! Holds the surface of each release, so that what was written against it keeps working.

mod d766c68;
