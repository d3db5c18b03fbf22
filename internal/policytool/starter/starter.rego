# Every file in this folder adds to the shipped guards. The fields of input are in schemas/request/input.json.
package postern.request

deny contains {"rule": "no-drop", "message": "Databases are not dropped through this server."} if {
	input.action.name == "drop_database"
}
