package postern.profile.filesystem_test

import data.postern.lib.servers_test as check

refused(tool, arguments) := check.refused("filesystem", tool, arguments)

test_never_files if {
	refused("read_text_file", {"path": "/srv/app/.env"}) == {"filesystem-never"}
	refused("read_multiple_files", {"paths": ["a.txt", "/home/ann/.ssh/config"]}) == {"filesystem-never"}
	refused("move_file", {"source": ".env", "destination": "notes.txt"}) == {"filesystem-never"}
	refused("move_file", {"source": "key.txt", "destination": ".ssh/authorized_keys"}) == {"filesystem-never"}
	refused("read_text_file", {"path": "/srv/app/.env/x/.."}) == {"filesystem-path"}
	refused("read_text_file", {"path": "/srv/app/.env.example"}) == set()
	refused("list_allowed_directories", {}) == set()
}

test_folders if {
	every file, allowed in {"/srv/pub/a": true, "//srv/./pub": true, "/srv/hr/a": false, "./hr/": false} {
		rules := refused("read_file", {"path": file}) with data.settings.filesystem.folders as ["/srv/pub"]
		rules == {"filesystem-folders" | not allowed}
	}
	refused("read_file", {"path": "/a"}) == {"filesystem-folders"} with data.settings.filesystem.folders as []
}
