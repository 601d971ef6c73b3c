//go:build !linux

package tied

import "syscall"

func onParentDeath(*syscall.SysProcAttr, syscall.Signal) {}
