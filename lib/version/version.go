// Package version names this release.
package version

// Number is the version of all of kern's executables.
const Number = "0.3.0"
