//! Programs in files and in drawings.

mod drawings;
mod files;
mod version1;
