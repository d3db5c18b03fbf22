// Package broker makes, for a confined child, the system calls that Landlock cannot judge.
//
// Landlock cannot grant a folder less one file, or a file that is yet to be
// made, and it does not see chmod. Seccomp hands such calls to Postern, which
// judges them by name: https://man7.org/linux/man-pages/man2/seccomp_unotify.2.html.
//
// The child can change a path in its memory, or a link on the disk, after
// Postern has looked. So the broker never approves a call. It makes the call
// itself, on its own copy of the path and following no link; or it refuses; or
// it leaves the call to the kernel, where Landlock would stop any harm.
package broker
