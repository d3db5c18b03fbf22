# METADATA
# description: The call to Kangentic that is being decided, and the spellings that have one meaning there.
package postern.lib.kangentic.call

# The tool's name without "kangentic_". It is undefined for any other request.
tool := trim_prefix(input.action.name, "kangentic_") if {
	input.upstream.profile == "kangentic"
	input.method == "tools/call"
}

arguments := input.action.arguments if tool

# Every argument at any depth, as [key in lower case, value], so that new nestings are covered too.
members contains [lower(key), value] if {
	walk(arguments, [path, value])
	not is_object(value)
	key := path[count(path) - 1]
	is_string(key)
}

# The app trims this name, as JavaScript does, and no other column's.
to_backlog if {
	tool == "create_task"
	is_string(arguments.column)
	regex.match(`(?i)^[\s\v\pZ\x{FEFF}]*backlog[\s\v\pZ\x{FEFF}]*$`, arguments.column)
}

places_tasks if {
	tool in {"create_task", "move_task", "move_task_to_project", "promote_backlog"}
	not to_backlog
}

# The characters that the call adds to a task's description. The app makes each edit in exactly one place.
growth := sum(changes) + count(appended) if {
	tool == "update_task"
	changes := [change |
		some edit in arguments.descriptionEdits
		change := count(edit.replace) - count(edit.find)
	]
	appended := concat("", [arguments.appendDescription | given("appendDescription")])
}

given(key) if {
	value := arguments[key]
	value != null
	value != ""
}

# The app would also take "0x2", "2e0" and " 2 " for task 2.
spelled("task", value) if _fits(`^[1-9][0-9]{0,14}$`, value)

spelled("task", value) if spelled_id(value)

spelled("id", value) if spelled_id(value)

spelled("name", value) if _fits(`^[^\pZ\p{Cc}\x{FEFF}]([^\p{Cc}\p{Zl}\p{Zp}]{0,298}[^\pZ\p{Cc}\x{FEFF}])?$`, value)

spelled_id(value) if _fits(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, value)

# The agent session that the caller acts as. Postern also puts it in the app's URL.
session := lower(input.caller.attributes.kangentic_session) if {
	_fits(`^[\w-]{1,128}$`, input.caller.attributes.kangentic_session)
}

_fits(pattern, value) if {
	is_string(value)
	regex.match(pattern, value)
}
