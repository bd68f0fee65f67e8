// Countersign's side is that of the Python example: one direct tool, with stand-ins for the ERP and the bank.
export { default } from '../python/countersign.config.js';
