//go:build !linux

package fleet

import "syscall"

// Only Linux can do that. Elsewhere the children rely on Close.
func dieWithParent() *syscall.SysProcAttr { return nil }
