//! Looking after what is stored: archives of runs, and freeing space.
