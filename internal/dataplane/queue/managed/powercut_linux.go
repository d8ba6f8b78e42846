package managed

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncFlag is FS_SYNC_FL, which chattr +S sets.
const syncFlag = 0x8

// syncWrites has the file system sync each write to a file, or to the files that a directory gets from now on.
func syncWrites(path string) (changed bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	if err != nil || flags&syncFlag != 0 {
		return false, err
	}
	err = unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags|syncFlag))
	return err == nil, err
}
