package system

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// detached keeps a Ctrl-C at the daemon's console from reaching what it opened.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

// DiskFree returns the bytes that the user can still write on a folder's disk.
func DiskFree(dir string) (free uint64, err error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	}
	return free, err
}
