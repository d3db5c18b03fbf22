# METADATA
# description: The npm package @modelcontextprotocol/server-filesystem.
package postern.profile.filesystem

import data.postern.lib.path
import data.postern.lib.servers

# METADATA
# entrypoint: true
tool_table := [
	{"risk": "read", "labels": set(), "tools": {"list_allowed_directories"}},
	{"risk": "read", "labels": {"private"}, "tools": {
		"directory_tree", "get_file_info", "list_directory", "list_directory_with_sizes", "read_file",
		"read_media_file", "read_multiple_files", "read_text_file", "search_files",
	}},
	{"risk": "write", "labels": set(), "tools": {"create_directory"}},
	{"risk": "destructive", "labels": set(), "tools": {"move_file", "write_file"}},
	# It answers with a diff.
	{"risk": "destructive", "labels": {"private"}, "tools": {"edit_file"}},
]

refusals contains refusal if some refusal in servers.file_refusals(_files, data.settings.filesystem.never)

refusals contains {"rule": "filesystem-folders", "message": message} if {
	folders := data.settings.filesystem.folders
	folders != null
	some file in _files
	not path.within(file, folders)
	message := sprintf("Give a full path inside one of these folders: %s.", [concat(", ", folders)])
}

_files contains file if {
	some argument in ["path", "paths.*", "source", "destination"]
	some file in path.values(input.action.arguments, argument)
}
