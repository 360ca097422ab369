-- A dump of a database in format 3, as the first release left it. The key of its offer is all zeros.
BEGIN TRANSACTION;
CREATE TABLE events (
	tenant TEXT NOT NULL, seq INTEGER NOT NULL, time TEXT NOT NULL, kind TEXT NOT NULL,
	run TEXT NOT NULL, body TEXT NOT NULL, prev TEXT NOT NULL, hash TEXT NOT NULL,
	PRIMARY KEY (tenant, seq));
INSERT INTO "events" VALUES('local',1,'2026-12-25T14:51:29.430956Z','start','good','{"args":["Echo","kept"],"dir":"","workspace":"/ws","policy_digest":"686e0e28cde56b17f9951eb48b29385c6d2040779db4ae370adf42a7465d0dc6"}','','1d5ab590d2c339e74e6ef6e7f87b373d8a179d57911babd19efa33c3a9fe1888');
INSERT INTO "events" VALUES('local',2,'2026-12-25T14:51:29.431833Z','outcome','good','{"id":"","status":"exited","exit_code":0,"truncated":false,"restricted":false,"denials":null,"changed":null,"enforcement":{"backend":"","tier":"","missing":null},"usage":{"wall_ms":0,"cpu_ms":0,"max_rss_bytes":0},"output_digest":"97c5b4d9c437d5e168d956a8baef9b1571ac6fbef6ad49c8205e4b7866a9bb73"}','1d5ab590d2c339e74e6ef6e7f87b373d8a179d57911babd19efa33c3a9fe1888','385c05df569ee195c168673be23de704c79c04ce4970cb05de45f872d8edd723');
INSERT INTO "events" VALUES('other',1,'2026-12-25T14:51:29.433923Z','start','theirs','{"args":["true"],"dir":"","workspace":"/ws","policy_digest":"686e0e28cde56b17f9951eb48b29385c6d2040779db4ae370adf42a7465d0dc6"}','','c4892109a514f9132410c1d293e321c05ea43d57c64e5d64dcf7bb30d5874066');
INSERT INTO "events" VALUES('other',2,'2026-12-25T14:51:29.434987Z','outcome','theirs','{"id":"","status":"exited","exit_code":0,"truncated":false,"restricted":false,"denials":null,"changed":null,"enforcement":{"backend":"","tier":"","missing":null},"usage":{"wall_ms":0,"cpu_ms":0,"max_rss_bytes":0},"output_digest":"d04b79131179e5ca0c4b3ad70fa00482cab6ca02965067267d8048db31a47401"}','c4892109a514f9132410c1d293e321c05ea43d57c64e5d64dcf7bb30d5874066','2d435a1cac8248fa8a8465ba2c991a0f9f9a45ca4a54859fbc062f1fa39593bb');
INSERT INTO "events" VALUES('local',3,'2026-12-25T14:51:29.436034Z','start','denied','{"args":["cat"],"dir":"","workspace":"/ws","policy_digest":"686e0e28cde56b17f9951eb48b29385c6d2040779db4ae370adf42a7465d0dc6"}','385c05df569ee195c168673be23de704c79c04ce4970cb05de45f872d8edd723','fff1edadddae03c5d70f9433a2a99eaaf0a6d1616c75d671428448a0075e36fb');
INSERT INTO "events" VALUES('local',4,'2026-12-25T14:51:29.437050Z','outcome','denied','{"id":"","status":"exited","exit_code":1,"truncated":false,"restricted":true,"denials":[{"op":"read","target":"/a\u003cé\u003e","rule":"hidden","program":"","count":0,"evidence":""},{"op":"read","target":"/a\u003cé\u003e","rule":"hidden","program":"","count":0,"evidence":""}],"changed":null,"enforcement":{"backend":"","tier":"","missing":null},"usage":{"wall_ms":0,"cpu_ms":0,"max_rss_bytes":0},"output_digest":"1c519ce4e50168fa2b4c83ba2b07984f572d4fbf5b24e3d8e517fdc10df565e7"}','fff1edadddae03c5d70f9433a2a99eaaf0a6d1616c75d671428448a0075e36fb','5c950a0ad3e035add03e832d3797d724995fd09f3e75ce3bde7e4dafca0607a5');
INSERT INTO "events" VALUES('local',5,'2026-12-25T14:51:29.438151Z','start','failed','{"args":["x"],"dir":"","workspace":"/ws","policy_digest":"686e0e28cde56b17f9951eb48b29385c6d2040779db4ae370adf42a7465d0dc6"}','5c950a0ad3e035add03e832d3797d724995fd09f3e75ce3bde7e4dafca0607a5','82338901c080818b2a87d0a018072a56b60dd169e47ccf266cf5336031f622c8');
INSERT INTO "events" VALUES('local',6,'2026-12-25T14:51:29.438767Z','failure','failed','{"message":"broke"}','82338901c080818b2a87d0a018072a56b60dd169e47ccf266cf5336031f622c8','aa3b725dafa11e8f2fb5989596277466178476498641aee567ce4c21503beb7f');
INSERT INTO "events" VALUES('local',7,'2026-12-25T14:51:29.439712Z','refusal','refused','{"args":["y"],"dir":"","workspace":"","error":{"gate":"","message":"no","hint":""}}','aa3b725dafa11e8f2fb5989596277466178476498641aee567ce4c21503beb7f','34a70b0303bcde43174cd9e784c36e015b8cb4de86410fe01fabfd21c8b1f06f');
INSERT INTO "events" VALUES('local',8,'2026-12-25T14:51:29.440773Z','start','killed','{"args":["sleep"],"dir":"","workspace":"/ws","policy_digest":"686e0e28cde56b17f9951eb48b29385c6d2040779db4ae370adf42a7465d0dc6"}','34a70b0303bcde43174cd9e784c36e015b8cb4de86410fe01fabfd21c8b1f06f','11dfcf9f43bd4fb18cc3ee9710ff0de408b810b245e2d15066c9bd5cda50ef52');
INSERT INTO "events" VALUES('local',9,'2026-12-25T14:51:29.441351Z','trust','','{"path":"/ws/cordon.toml","digest":"3fab5c181bd28a09b64397df76ae2bfaf1eac182979b5fdb7a342858004f36af"}','11dfcf9f43bd4fb18cc3ee9710ff0de408b810b245e2d15066c9bd5cda50ef52','66d184a7942b533e900527f43c299f2bc06afe311d2b02f09991f609843d51f7');
INSERT INTO "events" VALUES('local',10,'2026-12-25T14:51:29.441970Z','grant','','{"id":"1","digest":"370a7eb57ffc105e09cabf697f36e117b8058291fa93c95c6b3e61ebd34cb113","by":"me","skill":"pdf"}','66d184a7942b533e900527f43c299f2bc06afe311d2b02f09991f609843d51f7','7c0520eeefbb4df97ef8bc2651ff95a89b35a1d94ac17c2bdbd559937c5ff032');
CREATE TABLE grants (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, expires INTEGER NOT NULL, body TEXT NOT NULL);
CREATE TABLE heads (tenant TEXT PRIMARY KEY, seq INTEGER NOT NULL, hash TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "heads" VALUES('local',10,'7c0520eeefbb4df97ef8bc2651ff95a89b35a1d94ac17c2bdbd559937c5ff032');
INSERT INTO "heads" VALUES('other',2,'2d435a1cac8248fa8a8465ba2c991a0f9f9a45ca4a54859fbc062f1fa39593bb');
CREATE TABLE offers (run TEXT PRIMARY KEY, tenant TEXT NOT NULL, expires INTEGER NOT NULL, sealed BLOB NOT NULL);
INSERT INTO "offers" VALUES('denied','local',7258118400000,X'4B16517D0561BD4675115E873F00437356BF22D167809913167C9FC33831F704A5');
CREATE TABLE outputs (tenant TEXT NOT NULL, start INTEGER NOT NULL, run TEXT NOT NULL,
	stdout BLOB NOT NULL, stderr BLOB NOT NULL, recipe BLOB NOT NULL, PRIMARY KEY (tenant, start), UNIQUE (run, tenant));
INSERT INTO "outputs" VALUES('local',0,'good',X'6B657074',X'',X'');
INSERT INTO "outputs" VALUES('local',4,'denied',X'',X'6E6F',X'');
INSERT INTO "outputs" VALUES('other',0,'theirs',X'746865697273',X'',X'');
CREATE TABLE policies (tenant TEXT NOT NULL, digest TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (tenant, digest));
INSERT INTO "policies" VALUES('local','686e0e28cde56b17f9951eb48b29385c6d2040779db4ae370adf42a7465d0dc6','{"workspace":"/ws","mode":"","files":{"read_scope":"","write":null,"read":null,"hide":null,"protect":null,"seal":null},"network":{"hosts":null,"resolve":null,"sockets":null},"env":null,"limits":{"timeout_ns":0,"grace_ns":0,"memory":0,"max_procs":0,"max_output":0,"max_total_output":0},"observe":"","ignore":null,"ceiling":{},"ask":false}');
INSERT INTO "policies" VALUES('other','686e0e28cde56b17f9951eb48b29385c6d2040779db4ae370adf42a7465d0dc6','{"workspace":"/ws","mode":"","files":{"read_scope":"","write":null,"read":null,"hide":null,"protect":null,"seal":null},"network":{"hosts":null,"resolve":null,"sockets":null},"env":null,"limits":{"timeout_ns":0,"grace_ns":0,"memory":0,"max_procs":0,"max_output":0,"max_total_output":0},"observe":"","ignore":null,"ceiling":{},"ask":false}');
CREATE TABLE requests (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, expires INTEGER NOT NULL, sealed BLOB NOT NULL, answer TEXT);
CREATE TABLE run_keys (tenant TEXT NOT NULL, hash TEXT NOT NULL, expires INTEGER NOT NULL, run TEXT NOT NULL, digest TEXT NOT NULL,
	PRIMARY KEY (tenant, hash)) WITHOUT ROWID;
CREATE TABLE runs (tenant TEXT NOT NULL, time INTEGER NOT NULL, seq INTEGER NOT NULL, id TEXT NOT NULL,
	status TEXT NOT NULL, failed INTEGER NOT NULL, restricted INTEGER NOT NULL,
	workspace TEXT NOT NULL, command TEXT NOT NULL, denials TEXT NOT NULL,
	PRIMARY KEY (tenant, time, seq), UNIQUE (tenant, id)) WITHOUT ROWID;
INSERT INTO "runs" VALUES('local',1798210289430956,1,'good','exited',0,0,'/ws','echo kept','');
INSERT INTO "runs" VALUES('local',1798210289436034,3,'denied','exited',1,1,'/ws','cat','["read","/a\u003cé\u003e","hidden"]
');
INSERT INTO "runs" VALUES('local',1798210289438151,5,'failed','failed',1,0,'/ws','x','');
INSERT INTO "runs" VALUES('local',1798210289439712,7,'refused','refused',1,0,'','y','');
INSERT INTO "runs" VALUES('local',1798210289440773,8,'killed','running',0,0,'/ws','sleep','');
INSERT INTO "runs" VALUES('other',1798210289433923,1,'theirs','exited',0,0,'/ws','true','');
CREATE TABLE sessions (hash TEXT PRIMARY KEY, token TEXT NOT NULL, expires INTEGER NOT NULL);
CREATE TABLE skill_files (
	tenant TEXT NOT NULL, skill TEXT NOT NULL, path BLOB NOT NULL, kind TEXT NOT NULL, sum BLOB, data BLOB,
	PRIMARY KEY (tenant, skill, path));
CREATE TABLE skill_grants (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, skill TEXT NOT NULL, body TEXT NOT NULL);
INSERT INTO "skill_grants" VALUES('1','local','pdf','"1 stands"');
CREATE TABLE skills (tenant TEXT NOT NULL, name TEXT NOT NULL, head BLOB NOT NULL, PRIMARY KEY (tenant, name));
CREATE TABLE tokens (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, hash TEXT NOT NULL UNIQUE, body TEXT NOT NULL);
CREATE TABLE trusted (tenant TEXT NOT NULL, path TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (tenant, path)) WITHOUT ROWID;
INSERT INTO "trusted" VALUES('local','/ws/cordon.toml','3fab5c181bd28a09b64397df76ae2bfaf1eac182979b5fdb7a342858004f36af');
CREATE INDEX events_by_run ON events (run);
CREATE INDEX offers_by_expiry ON offers (expires);
CREATE INDEX run_keys_by_expiry ON run_keys (tenant, expires);
CREATE INDEX runs_by_status ON runs (tenant, status, time, seq) WHERE status <> 'exited';
COMMIT;
PRAGMA user_version = 3;
