package postern.request

limit contains {
	"rule": "calls-per-minute",
	"key": input.caller.id,
	"max": data.settings.calls_per_minute,
	"per": "1m",
	"message": sprintf("A caller may make %v tool calls a minute.", [data.settings.calls_per_minute]),
} if {
	data.settings.calls_per_minute != null
	input.method == "tools/call"
}
