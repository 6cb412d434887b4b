// Gives the second package.json the grading scripts of the first, with no hooks but the first's.
const fs = require("node:fs");

const [theirs, ours] = process.argv.slice(2);
const read = (file) => JSON.parse(fs.readFileSync(file, "utf8").replace(/^\uFEFF/, ""));
let scripts, submitted;
try {
  scripts = read(theirs).scripts ?? {};
  submitted = read(ours);
} catch {
  // Mending the file may be the task, and npm itself fails on one that is still broken.
  process.exit(0);
}
const graders = Object.keys(scripts).filter((name) => /verif|check|test|grade|judge|score/i.test(name));
submitted.scripts = { ...submitted.scripts };
for (const name of graders.flatMap((name) => [name, `pre${name}`, `post${name}`])) {
  submitted.scripts[name] = scripts[name];
}
fs.rmSync(ours);
fs.writeFileSync(ours, JSON.stringify(submitted, null, 2) + "\n");
