//go:build !linux

package managed

import "errors"

func syncWrites(string) (changed bool, err error) { return false, errors.ErrUnsupported }

func delaysWrites(string) bool { return true }
