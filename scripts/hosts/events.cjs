// Node.js as a host, with its thread pool and OpenSSL at work. Some plug-ins are unloaded by a callback of their own.
"use strict";
const { randomBytes } = require("node:crypto");
const { resolve } = require("node:path");
const { promisify } = require("node:util");

const plugins = require(resolve("addon.node"));
const [cycles, callBackEvery] = process.argv.slice(2).map(Number);

async function main() {
    for (let cycle = 0; cycle < cycles; cycle++) {
        plugins.load();
        if (cycle % callBackEvery) {
            plugins.call();
            plugins.unload();
        } else {
            plugins.call(() => plugins.unload());
            await promisify(randomBytes)(64);
        }
        // Otherwise V8's own heap grows in steps, which would pass for a leak.
        if (cycle % 2000 === 0)
            global.gc();
    }
}

main();
