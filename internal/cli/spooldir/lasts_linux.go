package spooldir

import (
	"os"

	"golang.org/x/sys/unix"
)

// Lasts reports whether a folder may outlive this process' container. It is false only
// where the platform is known to discard the folder.
func Lasts(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) != nil || lastsOn(uint32(fs.Type), os.Getenv) //nolint:gosec // a magic number has 32 bits
}

func lastsOn(fileSystem uint32, getenv func(string) string) bool {
	switch {
	case getenv("KUBERNETES_SERVICE_HOST") != "":
		// These are the container's own layer, and a volume in memory.
		return fileSystem != unix.OVERLAYFS_SUPER_MAGIC && fileSystem != unix.TMPFS_MAGIC
	case getenv("CLOUD_RUN_JOB")+getenv("K_SERVICE")+getenv("CLOUD_RUN_WORKER_POOL") != "":
		// Only Filestore and Cloud Storage volumes last on Cloud Run.
		return fileSystem == unix.NFS_SUPER_MAGIC || fileSystem == unix.FUSE_SUPER_MAGIC
	}
	return true
}
