package kerntest

import "testing"

// PackageManagers returns a folder with python3, pip, uvx, node and npm.
func PackageManagers(t testing.TB) string {
	t.Helper()
	return Tools(t, "managers", "python=3.12", "pip", "setuptools>=77", "uv", "nodejs=22")
}
