// Draws the census that cli/inspect/treemap.c puts before this script. Names come from a file that anyone may have
// written, so they reach the document only as text, never as markup.
"use strict";

/**
 * @typedef {"hot" | "cold" | "pinned"} Heat
 * @typedef {{name: string, source: string, size: number, heat: Heat, pin_reason?: string}} Method
 * @typedef {{file: string, kind: string, is_profiled: boolean, memory_before: number, memory_after: number,
 *            store_bytes: number, file_saving: number, methods: Method[]}} Census
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 * @typedef {{size: number, methods: Method[]}} Group
 */

const HEATS = /** @type {Heat[]} */ (["hot", "cold", "pinned"]);
const TITLE_HEIGHT = 17, SMALLEST_TILE = 30 /* square pixels */, LIST_LIMIT = 200;

/** @param {string} id */
function part(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

const census = /** @type {Census} */ (JSON.parse(part("census").textContent || ""));
const search = /** @type {HTMLInputElement} */ (part("search"));
const folder = commonFolder(census.methods.map(method => method.source));

/**
 * What each box of the map stands for.
 * @type {Map<EventTarget | null, Group>}
 */
const drawn = new Map();
/**
 * The one source file that is shown, if not all are.
 * @type {string | null}
 */
let zoomed = null;

// ---- Words ----

/** @param {number} bytes */
function sizeText(bytes) {
    if (bytes < 1024)
        return `${bytes} B`;
    return bytes < 1 << 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / (1 << 20)).toFixed(2)} MiB`;
}

/** @param {Group} group */
function groupText({size, methods}) {
    return `${methods.length.toLocaleString("en")} method${methods.length === 1 ? "" : "s"}, ${sizeText(size)}`;
}

/** @param {string[]} paths */
function commonFolder(paths) {
    let common = paths.length ? paths[0].slice(0, paths[0].lastIndexOf("/") + 1) : "";
    for (const path of paths)
        while (!path.startsWith(common))
            common = common.slice(0, common.slice(0, -1).lastIndexOf("/") + 1);
    return common;
}

/** @param {Method} method */
function sourceText(method) {
    return method.source.slice(folder.length) || "(no file)";
}

/** @param {Group} group */
function details(group) {
    const [first] = group.methods;
    if (group.methods.length > 1)
        return `${first.source}\n${groupText(group)}`;
    const reason = first.pin_reason ? `: ${first.pin_reason}` : "";
    return `${first.name}\n${first.source}\n${sizeText(first.size)}, ${first.heat}${reason}`;
}

// ---- Layout ----

/** @param {Method[]} methods @returns {Group} */
function groupOf(methods) {
    return {methods, size: methods.reduce((sum, method) => sum + method.size, 0)};
}

/**
 * The largest first.
 * @param {Method[]} methods @param {(method: Method, index: number) => unknown} keyOf
 */
function groupBy(methods, keyOf) {
    /** @type {Map<unknown, Method[]>} */
    const groups = new Map();
    methods.forEach((method, index) => {
        const key = keyOf(method, index), members = groups.get(key) || [];
        groups.set(key, members);
        members.push(method);
    });
    return [...groups.values()].map(groupOf).filter(group => group.size).sort((a, b) => b.size - a.size);
}

/**
 * A squarified treemap (Bruls, Huizing and van Wijk): a row along the shorter side takes groups for as long as that
 * makes its most slender box less so.
 * @param {Group[]} groups @param {Box} box @param {(group: Group, box: Box) => void} place
 */
function divide(groups, {x, y, width, height}, place) {
    const scale = width * height / groups.reduce((sum, group) => sum + group.size, 0);
    for (let first = 0, end = 0; first < groups.length; first = end) {
        const isWide = width >= height, side = isWide ? height : width;
        let area = 0;
        for (let best = Infinity; end < groups.length; end++) {
            const next = groups[end].size * scale, squared = ((area + next) / side) ** 2;
            const slenderness = Math.max(groups[first].size * scale / squared, squared / next);
            if (slenderness > best)
                break;
            best = slenderness;
            area += next;
        }
        const depth = area / side;
        let along = 0;
        for (const group of groups.slice(first, end)) {
            const length = group.size * scale / depth;
            place(group, isWide ? {x, y: y + along, width: depth, height: length}
                : {x: x + along, y, width: length, height: depth});
            along += length;
        }
        [x, y, width, height] = isWide ? [x + depth, y, width - depth, height] : [x, y + depth, width, height - depth];
    }
}

// ---- Drawing ----

/** @param {string} tag @param {string} className @param {string} text */
function create(tag, className, text) {
    return Object.assign(document.createElement(tag), {className, textContent: text});
}

/** @param {HTMLElement} element @param {Group} group @param {Box} box */
function put(element, group, {x, y, width, height}) {
    const left = Math.round(x), top = Math.round(y);
    element.style.cssText =
        `left:${left}px;top:${top}px;width:${Math.round(x + width) - left}px;height:${Math.round(y + height) - top}px`;
    drawn.set(element, group);
    part("map").append(element);
}

/**
 * Methods that are too small to see share a tile.
 * @param {Group} group @param {Box} box
 */
function drawMethods(group, box) {
    const smallest = SMALLEST_TILE * group.size / (box.width * box.height);
    divide(groupBy(group.methods, (method, index) => method.size < smallest ? "small" : index), box, (tile, place) => {
        const [first] = tile.methods, name = tile.methods.length > 1 ? `${tile.methods.length} small` : first.name;
        put(create("div", `tile ${first.heat}`, place.width > 44 && place.height > 15 ? name : ""), tile, place);
    });
}

/** @param {Group} file @param {Box} box */
function drawFile(file, {x, y, width, height}) {
    const title = width > 50 && height > 3 * TITLE_HEIGHT ? TITLE_HEIGHT : 0, gap = Math.min(2, width / 4, height / 4);
    const name = sourceText(file.methods[0]), frame = create("button", "file", title ? name : "");
    frame.setAttribute("aria-label", `${name}: ${groupText(file)}`);
    put(frame, file, {x, y, width: width - gap, height: height - gap});
    divide(groupBy(file.methods, method => method.heat),
           {x, y: y + title, width: width - gap, height: height - gap - title}, drawMethods);
}

function shownMethods() {
    return census.methods.filter(method => zoomed === null || method.source === zoomed);
}

/** @param {Method} method */
function listItem(method) {
    const item = create("li", "", "");
    item.append(create("span", `key ${method.heat}`, method.name), create("span", "", sizeText(method.size)),
                create("span", "source", [sourceText(method), method.pin_reason || method.heat].join(" \u00b7 ")));
    drawn.set(item, groupOf([method]));
    return item;
}

function showMatches() {
    const words = search.value.toLowerCase().split(/\s+/).filter(word => word);
    const matches = shownMethods().filter(method => {
        const text = `${method.name} ${sourceText(method)}`.toLowerCase();
        return words.every(word => text.includes(word));
    });
    const matched = new Set(matches);
    for (const tile of part("map").querySelectorAll(".tile"))
        tile.classList.toggle("missed", !(drawn.get(tile) || groupOf([])).methods.some(method => matched.has(method)));
    for (const item of part("list").children)
        drawn.delete(item);
    part("list").replaceChildren(...matches.slice(0, LIST_LIMIT).map(listItem));
    part("found").textContent = groupText(groupOf(matches)) + (matches.length > LIST_LIMIT ? "; the largest:" : "");
}

function draw() {
    const map = part("map");
    part("back").hidden = zoomed === null;
    part("tip").hidden = true;
    drawn.clear();
    map.replaceChildren();
    const box = {x: 0, y: 0, width: map.clientWidth, height: map.clientHeight};
    if (box.width && box.height)
        divide(groupBy(shownMethods(), method => method.source), box, drawFile);
    showMatches();
}

function showSummary() {
    const all = groupOf(census.methods), {kind, memory_before: before, memory_after: after} = census;
    document.title = `${census.file} - thaw inspect`;
    part("title").textContent = census.file;
    part("about").textContent = `${kind === "object" ? kind : `${kind} module`}, ${groupText(all)} of code`;
    for (const heat of HEATS) {
        const group = groupOf(census.methods.filter(method => method.heat === heat));
        part(heat).textContent = `${heat}: ${groupText(group)} (${Math.round(100 * group.size / (all.size || 1))}%)`;
    }
    const savings = [], basis = [];
    if (census.is_profiled) {
        savings.push(`${sizeText(Math.max(before - after, 0))} of memory`);
        basis.push(`Resident bodies go from ${sizeText(before)} to ${sizeText(after)} if ${kind === "object"
            ? "the cold ones are evicted" : "only the hot ones run"}.`);
    } else {
        basis.push("There is no profile, so nothing counts as hot: record one with THAW_PROFILE, and pass --profile.");
    }
    if (kind !== "object") {
        savings.push(`${sizeText(Math.max(census.file_saving, 0))} on disk`);
        basis.push(`The cold ones pack into ${sizeText(census.store_bytes)}.`);
    }
    part("saving").textContent = savings.length ? `Expected saving: ${savings.join(", ")}.` : "";
    part("basis").textContent = basis.join(" ");
}

// ---- Input ----

/** @param {Event} event */
function groupUnder({target}) {
    return target instanceof Element ? drawn.get(target.closest("#map > *, li")) : undefined;
}

/** @param {string | null} source */
function zoom(source) {
    zoomed = source;
    draw();
}

document.addEventListener("click", event => {
    const group = groupUnder(event);
    if (group && group.methods[0].source !== zoomed)
        zoom(group.methods[0].source);
});
document.addEventListener("mousemove", event => {
    const group = groupUnder(event), tip = part("tip");
    tip.hidden = !group;
    tip.textContent = group ? details(group) : "";
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8))}px`;
});
document.addEventListener("keydown", event => event.key === "Escape" && zoom(null));
part("back").addEventListener("click", () => zoom(null));
search.addEventListener("input", showMatches);
addEventListener("resize", draw);

showSummary();
draw();
