fn main() {
    // Files added to the catalogue are then embedded without any source having changed.
    println!("cargo::rerun-if-changed=data");
}
