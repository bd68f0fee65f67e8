// A Merkle tree with the shape of RFC 6962's. Hashes are SHA-256, in hex.
import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex, hexToBytes, utf8ToBytes } from '@noble/hashes/utils.js';
import { remembering } from './groups.js';
import { canonicalJson } from './hash.js';

const HASH_CHARS = 64;
const NODES_REMEMBERED = 4096;

/** The leaves first, and the root last. A node with no sibling moves up as it is. */
export type Tree = string[][];

/** Shows that a leaf is in a tree. */
export interface Proof {
  /** Counted from 0. */
  place: number;
  /** The siblings' hashes from the leaf upwards, joined. */
  path: string;
}

/** A leaf's bytes begin with 0 and an inner node's with 1, so that neither can pass for the other. */
export const leafOf = (value: unknown): string => bytesToHex(sha256(utf8ToBytes(`\0${canonicalJson(value)}`)));

const parentOf = (children: string): string => bytesToHex(sha256(hexToBytes(`01${children}`)));

/** The proofs of neighbours share all but their lowest nodes. */
const knownParentOf = remembering(NODES_REMEMBERED, parentOf);

export function treeOf(leaves: string[]): Tree {
  const tree = [leaves];
  for (let level = leaves; level.length > 1; ) {
    const below = level;
    level = Array.from({ length: Math.ceil(below.length / 2) }, (_, place) => {
      const left = below[2 * place] ?? '';
      const right = below[2 * place + 1];
      return right === undefined ? left : parentOf(left + right);
    });
    tree.push(level);
  }
  return tree;
}

export const rootOf = (tree: Tree): string => tree.at(-1)?.[0] ?? '';

export const proofOf = (tree: Tree, place: number): Proof => ({
  place,
  path: tree.map((level, height) => level[(place >> height) ^ 1] ?? '').join(''),
});

export function proves(
  { place, path }: Proof,
  leaf: string,
  { root, count }: { root: string; count: number },
): boolean {
  if (!Number.isInteger(place) || place < 0 || place >= count || !/^[\da-f]*$/.test(path)) return false;
  let node = leaf;
  let used = 0;
  for (let at = place, width = count; width > 1; at >>= 1, width = Math.ceil(width / 2)) {
    if ((at ^ 1) >= width) continue;
    const sibling = path.slice(used, used + HASH_CHARS);
    if (sibling.length < HASH_CHARS) return false;
    node = knownParentOf(at % 2 === 0 ? node + sibling : sibling + node);
    used += HASH_CHARS;
  }
  return used === path.length && node === root;
}
