package managed

import (
	"os"
	"path/filepath"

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

// delaysWrites reports whether a volume is seen to leave new files unsynced in spite of syncWrites. It tries that in a scratch directory.
func delaysWrites(scratch string) bool {
	defer os.RemoveAll(scratch)
	var volume unix.Statfs_t
	if os.Mkdir(scratch, 0o700) != nil || unix.Statfs(scratch, &volume) != nil || volume.Flags&unix.ST_SYNCHRONOUS != 0 {
		return false
	}
	if _, err := syncWrites(scratch); err != nil {
		return true
	}
	// Btrfs takes the flag, but does not pass it on to new files.
	file := filepath.Join(scratch, "file")
	_ = os.WriteFile(file, nil, 0o600)
	lacked, _ := syncWrites(file)
	return lacked
}
